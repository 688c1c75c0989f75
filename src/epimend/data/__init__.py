"""Reading files, column kinds, formulas and design matrices."""
