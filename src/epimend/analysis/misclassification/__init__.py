"""Logistic regression of an outcome that is sometimes misread."""
