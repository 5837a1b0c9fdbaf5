"""Layers."""

from autodiff.gluon.block import Block, HybridBlock
from autodiff.gluon.nn.activations import *
from autodiff.gluon.nn.containers import *
from autodiff.gluon.nn.convolution import *
from autodiff.gluon.nn.deformable import *
from autodiff.gluon.nn.dense import *
from autodiff.gluon.nn.normalization import *
from autodiff.gluon.nn.pooling import *
from autodiff.gluon.nn.rearranging import *
from autodiff.gluon.symbol_block import SymbolBlock
from autodiff.public_paths import submodule_importer as _submodule_importer

__getattr__ = _submodule_importer(__name__)
