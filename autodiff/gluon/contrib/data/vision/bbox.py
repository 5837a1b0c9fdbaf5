"""Transforms that take an image, with its channels last, and its boxes as in `utils`, and give both."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from autodiff.core.dtypes import Data
from autodiff.core.errors import ArgumentError
from autodiff.gluon.block import Block
from autodiff.gluon.contrib.data.vision import utils
from autodiff.gluon.nn import options
from autodiff.image import geometry
from autodiff.image.geometry import like, new_generator, size_of

__all__ = [
    "ImageBboxCrop", "ImageBboxRandomCropWithConstraints", "ImageBboxRandomExpand", "ImageBboxRandomFlipLeftRight",
    "ImageBboxResize",
]  # fmt: skip


class _WithBoxes(Block):
    def __init__(self, p: float = 1) -> None:
        super().__init__()
        self.p = options.share(self, "p", p)

    def forward(self, img: Any, bbox: Any) -> tuple[Any, Any]:
        """The image and its boxes."""
        if self.p < 1 and new_generator().random() >= self.p:
            return img, bbox
        img, boxes = self._changed(img, np.asarray(bbox))
        return img, like(boxes, img)

    def _changed(self, img: Any, boxes: Data) -> tuple[Any, Data]:
        raise NotImplementedError


class ImageBboxRandomFlipLeftRight(_WithBoxes):
    """Mirrors with probability `p`."""

    def __init__(self, p: float = 0.5) -> None:
        super().__init__(p)

    def _changed(self, img: Any, boxes: Data) -> tuple[Any, Data]:
        return like(img._read()[:, ::-1], img), utils.bbox_flip(boxes, size_of(img), flip_x=True)


class ImageBboxCrop(_WithBoxes):
    """Takes the part `(x, y, width, height)`. As in MXNet, an image that it does not fit stays whole."""

    def __init__(self, crop: Sequence[int], allow_outside_center: bool = False) -> None:
        super().__init__()
        if len(crop) != 4 or min(crop[:2]) < 0 or min(crop[2:]) < 1:
            raise ArgumentError(f"ImageBboxCrop: got {crop}. Give a corner of 0 or more, and a positive size.")
        self._crop = tuple(crop)
        self._allow_outside_center = allow_outside_center

    def _changed(self, img: Any, boxes: Data) -> tuple[Any, Data]:
        x, y, width, height = self._crop
        if x + width > img.shape[1] or y + height > img.shape[0]:
            return img, boxes
        kept = utils.bbox_crop(boxes, self._crop, self._allow_outside_center)
        return geometry.fixed_crop(img, x, y, width, height), kept


class ImageBboxRandomCropWithConstraints(_WithBoxes):
    """With probability `p`, takes the crop that `utils.bbox_random_crop_with_constraints` draws."""

    def __init__(
        self,
        p: float = 0.5,
        min_scale: float = 0.3,
        max_scale: float = 1,
        max_aspect_ratio: float = 2,
        constraints: Any = None,
        max_trial: int = 50,
    ) -> None:
        super().__init__(p)
        if not 0 < min_scale <= max_scale <= 1 <= max_aspect_ratio:
            raise ArgumentError(
                f"{type(self).__name__}: got scales from {min_scale} to {max_scale} and the ratio {max_aspect_ratio}. "
                "Give scales above 0 and at most 1, and a ratio of at least 1."
            )
        self._settings = (min_scale, max_scale, max_aspect_ratio, constraints, max_trial)

    def _changed(self, img: Any, boxes: Data) -> tuple[Any, Data]:
        kept, crop = utils.bbox_random_crop_with_constraints(boxes, size_of(img), *self._settings)
        return geometry.fixed_crop(img, *crop), kept


class ImageBboxRandomExpand(_WithBoxes):
    """With probability `p`, puts the image somewhere on one of the colour `fill`, up to `max_ratio` times as wide."""

    def __init__(self, p: float = 0.5, max_ratio: float = 4, fill: Any = 0, keep_ratio: bool = True) -> None:
        super().__init__(p)
        self._max_ratio = max(max_ratio, 1)
        self._fill = fill
        self._keep_ratio = keep_ratio

    def _changed(self, img: Any, boxes: Data) -> tuple[Any, Data]:
        generator, (width, height) = new_generator(), size_of(img)
        across = generator.uniform(1, self._max_ratio)
        down = across if self._keep_ratio else generator.uniform(1, self._max_ratio)
        spare_x, spare_y = int(width * across) - width, int(height * down) - height
        left, top = generator.randint(0, spare_x), generator.randint(0, spare_y)
        colour = np.resize(self._fill, img.shape[2]).tolist()
        padded = geometry.copyMakeBorder(img, top, spare_y - top, left, spare_x - left, values=colour)
        return padded, utils.bbox_translate(boxes, left, top)


class ImageBboxResize(_WithBoxes):
    """Resizes to `width` and `height`. An `interp` of -1 chooses a method at random."""

    def __init__(self, width: int, height: int, interp: int = 1) -> None:
        super().__init__()
        self._size = (options.count(self, "width", width), options.count(self, "height", height))
        self._interp = interp

    def _changed(self, img: Any, boxes: Data) -> tuple[Any, Data]:
        interp = new_generator().randrange(5) if self._interp == -1 else self._interp
        return geometry.imresize(img, *self._size, interp), utils.bbox_resize(boxes, size_of(img), self._size)
