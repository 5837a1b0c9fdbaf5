"""Turning a call of a function into a Graph, and deciding when that can be replayed. It knows no Block."""
