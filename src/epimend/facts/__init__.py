"""Typed records of what a run chose, left out and fell back on. All prose comes from these."""
