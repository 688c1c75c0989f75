"""The file formats behind ``read`` and ``write``."""
