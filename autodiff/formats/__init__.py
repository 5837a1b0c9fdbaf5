"""Bytes to plain data and back. Nothing here knows an operator or one of our arrays."""
