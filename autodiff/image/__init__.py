"""Reading, resizing and augmenting images of shape (height, width, channels). Randomness follows `random.seed`."""

import importlib
from typing import Any

from autodiff.image.augmenters import *
from autodiff.image.detection import *
from autodiff.image.geometry import *
from autodiff.image.geometry import _get_interp_method
from autodiff.image.reading import *
from autodiff.public_paths import submodule_importer as _submodule_importer


def __getattr__(name: str) -> Any:
    """`ImageIter` and `ImageDetIter`, which live with the other iterators of 1.x."""
    if name in ("ImageIter", "ImageDetIter"):
        return getattr(importlib.import_module("autodiff.legacy.io.image_iterators"), name)
    return _submodule_importer(__name__)(name)
