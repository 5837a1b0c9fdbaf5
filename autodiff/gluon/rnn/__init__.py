"""Recurrent layers, which run a whole sequence as one operator, and cells, which run one step."""

from autodiff.gluon.rnn.base import *
from autodiff.gluon.rnn.cells import *
from autodiff.gluon.rnn.containers import *
from autodiff.gluon.rnn.convolutional_cells import *
from autodiff.gluon.rnn.layers import *
from autodiff.gluon.rnn.looping import *
from autodiff.gluon.rnn.modifiers import *
from autodiff.public_paths import submodule_importer as _submodule_importer

__getattr__ = _submodule_importer(__name__)
