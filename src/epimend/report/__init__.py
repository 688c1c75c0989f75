"""Renders the tables, plot data and facts that results hand over. It computes no estimate."""
