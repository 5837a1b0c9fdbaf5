"""Reading, resizing and augmenting images of shape (height, width, channels). Randomness follows `random.seed`."""

from autodiff.image.augmenters import *
from autodiff.image.detection import *
from autodiff.image.geometry import *
from autodiff.image.geometry import _get_interp_method
from autodiff.image.reading import *
from autodiff.public_paths import submodule_importer as _submodule_importer

__getattr__ = _submodule_importer(__name__)
