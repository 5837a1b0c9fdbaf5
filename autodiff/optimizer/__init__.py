"""Optimizers."""

from autodiff.optimizer.base import *
from autodiff.optimizer.rules import *
