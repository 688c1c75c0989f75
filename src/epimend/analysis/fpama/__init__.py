"""Fully and partially adjusted meta-analysis (Fibrinogen Studies Collaboration 2009)."""
