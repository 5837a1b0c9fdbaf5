"""MXNet's other path to `nd.contrib` and `sym.contrib`: `contrib.nd` and `contrib.sym`."""

from autodiff.public_paths import submodule_importer

__getattr__ = submodule_importer("autodiff.contrib")
