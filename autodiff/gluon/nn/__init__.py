"""Layers."""

from autodiff.core.pytorch_names import layer_advice as _layer_advice
from autodiff.gluon.block import Block, HybridBlock
from autodiff.gluon.nn.activations import *
from autodiff.gluon.nn.attention import *
from autodiff.gluon.nn.containers import *
from autodiff.gluon.nn.convolution import *
from autodiff.gluon.nn.deformable import *
from autodiff.gluon.nn.dense import *
from autodiff.gluon.nn.kv_cache import *
from autodiff.gluon.nn.normalization import *
from autodiff.gluon.nn.pooling import *
from autodiff.gluon.nn.rearranging import *
from autodiff.gluon.symbol_block import SymbolBlock
from autodiff.public_paths import submodule_importer as _submodule_importer

_submodule = _submodule_importer(__name__)


def __getattr__(name: str) -> object:
    if advice := _layer_advice(name):
        raise AttributeError(f"gluon.nn has no {name}. {advice}")
    return _submodule(name)
