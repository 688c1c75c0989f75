"""A formula and a table make a model; a model makes a fit."""
