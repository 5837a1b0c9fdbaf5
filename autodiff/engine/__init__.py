"""Arrays, operators and the tape."""

from autodiff.public_paths import submodule_importer as _submodule_importer

__getattr__ = _submodule_importer(__name__)  # for MXNet's `engine.bulk`
