"""Gluon 1.x's place for `IntervalSampler`."""

from autodiff.gluon.data.sampler import *
from autodiff.public_paths import submodule_importer

__getattr__ = submodule_importer(__name__)
