"""Terminal tables, plots and HTML."""
