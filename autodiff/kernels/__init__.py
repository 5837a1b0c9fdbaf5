"""Generators of explicit, target-neutral vector IR: fused loops, the tiled matrix product, and vector maths."""
