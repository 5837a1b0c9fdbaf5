"""Distributions, their transformations and divergences, and blocks that collect losses. They compute on `np` arrays."""

from autodiff.gluon.probability import constraint
from autodiff.gluon.probability.bounded import *
from autodiff.gluon.probability.categorical import *
from autodiff.gluon.probability.composed import *
from autodiff.gluon.probability.counts import *
from autodiff.gluon.probability.distribution import *
from autodiff.gluon.probability.divergence import *
from autodiff.gluon.probability.domain_maps import *
from autodiff.gluon.probability.multivariate_normal import *
from autodiff.gluon.probability.positive import *
from autodiff.gluon.probability.real_line import *
from autodiff.gluon.probability.stochastic_block import *
from autodiff.gluon.probability.transformations import *
from autodiff.gluon.probability.utils import *
from autodiff.public_paths import submodule_importer as _submodule_importer

__getattr__ = _submodule_importer(__name__)
