"""Conveniences that only MXNet 1.x has, as a thin layer over the rest."""
