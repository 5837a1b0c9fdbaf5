"""`rnn`: recurrent cells that build Symbols for a Module, and batches of sentences for a BucketingModule."""

from autodiff.legacy.rnn.base import *
from autodiff.legacy.rnn.buckets import *
from autodiff.legacy.rnn.cells import *
from autodiff.legacy.rnn.checkpoints import *
from autodiff.legacy.rnn.fused import *
from autodiff.legacy.rnn.wrappers import *
from autodiff.public_paths import submodule_importer as _submodule_importer

__getattr__ = _submodule_importer("autodiff.rnn")
