"""Two-stage meta-analysis of individual data (Burgess, White, Resche-Rigon and Wood 2013)."""
