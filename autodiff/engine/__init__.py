"""Arrays, operators and the tape."""
