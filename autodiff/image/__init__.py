"""Reading, resizing and augmenting images of shape (height, width, channels). Randomness follows `random.seed`."""

import importlib
from typing import Any

from autodiff.image.augmenters import *
from autodiff.image.geometry import *
from autodiff.image.geometry import _get_interp_method
from autodiff.image.reading import *


def __getattr__(name: str) -> Any:
    """`ImageIter`, which lives with the other iterators of 1.x."""
    if name == "ImageIter":
        return importlib.import_module("autodiff.legacy.io.images").ImageIter
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
