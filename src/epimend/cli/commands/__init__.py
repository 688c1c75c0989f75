"""One thin module per command; each defines ``command``."""
