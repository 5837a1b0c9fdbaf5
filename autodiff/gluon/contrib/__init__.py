"""The Estimator, and Gluon 1.x's place for the layers and cells that 2.0 keeps in `gluon.nn` and `gluon.rnn`."""

from autodiff.public_paths import submodule_importer

__getattr__ = submodule_importer(__name__)
