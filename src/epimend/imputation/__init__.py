"""Multiple imputation and overimputation."""
