"""Gluon, both generations: blocks, parameters, layers, losses and the trainer."""

from autodiff.gluon import lora, loss, metric, nn, rnn
from autodiff.gluon.block import Block, HybridBlock
from autodiff.gluon.parameter import Constant, DeferredInitializationError, Parameter, tensor_types
from autodiff.gluon.parameter_dict import ParameterDict
from autodiff.gluon.symbol_block import SymbolBlock
from autodiff.gluon.trainer import Trainer
from autodiff.public_paths import name_lister as _name_lister
from autodiff.public_paths import submodule_importer as _submodule_importer

__getattr__ = _submodule_importer(__name__)
__dir__ = _name_lister(__name__)
