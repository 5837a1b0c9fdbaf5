"""`npx.image`: the operators of `nd.image` for `np` arrays, and everything in `autodiff.image`."""

import importlib
from typing import Any

from autodiff.engine.operator import Operator, numpy_twin
from autodiff.operators import image

__all__ = [
    "adjust_lighting", "crop", "flip_left_right", "flip_top_bottom", "normalize", "random_brightness",
    "random_color_jitter", "random_contrast", "random_crop", "random_flip_left_right", "random_flip_top_bottom",
    "random_hue", "random_lighting", "random_resized_crop", "random_saturation", "resize", "to_tensor",
]  # fmt: skip


def _twin(legacy: Operator) -> Operator:
    return numpy_twin(legacy, f"image.{legacy.__name__}", f"_npx_{legacy.name}")


adjust_lighting = _twin(image.adjust_lighting)
crop = _twin(image.crop)
flip_left_right = _twin(image.flip_left_right)
flip_top_bottom = _twin(image.flip_top_bottom)
normalize = _twin(image.normalize)
random_brightness = _twin(image.random_brightness)
random_color_jitter = _twin(image.random_color_jitter)
random_contrast = _twin(image.random_contrast)
random_crop = _twin(image.random_crop)
random_flip_left_right = _twin(image.random_flip_left_right)
random_flip_top_bottom = _twin(image.random_flip_top_bottom)
random_hue = _twin(image.random_hue)
random_lighting = _twin(image.random_lighting)
random_resized_crop = _twin(image.random_resized_crop)
random_saturation = _twin(image.random_saturation)
resize = _twin(image.resize)
to_tensor = _twin(image.to_tensor)


def __getattr__(name: str) -> Any:
    """`imread`, the augmenters and the rest of `autodiff.image`, which is imported on first use."""
    if not name.startswith("_") and hasattr(module := importlib.import_module("autodiff.image"), name):
        return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
