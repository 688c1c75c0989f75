"""Meta-analysis of published or separately fitted estimates."""
