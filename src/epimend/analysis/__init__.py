"""Whole analyses, composed from imputations and fits."""
