"""Optimizers, with the defaults and the arithmetic of MXNet 1.9.1, and those that 2.0 added."""

from autodiff.optimizer import adaptive as contrib
from autodiff.optimizer.adam import *
from autodiff.optimizer.adaptive import *
from autodiff.optimizer.base import *
from autodiff.optimizer.descent import *
from autodiff.optimizer.large_batch import *
from autodiff.optimizer.updater import *
