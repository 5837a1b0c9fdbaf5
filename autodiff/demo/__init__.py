"""`autodiff demo`: train a hybridized network on real data, and compare it with the eager one."""

from autodiff.demo.tasks import digits
from autodiff.demo.training import add_arguments, main

__all__ = ["digits"]
