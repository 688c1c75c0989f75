"""Bayesian multilevel logistic regression for a misclassified outcome."""
