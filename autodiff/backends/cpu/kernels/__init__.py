"""The generators of loop nests and of matrix products."""
