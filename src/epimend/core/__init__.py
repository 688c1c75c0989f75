"""Errors, array types and the seeded parallel map."""
