"""The replay loop, its threads and its memory."""
