"""`DataLoader`s over a RecordIO file or a list of images, with the usual augmentation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from autodiff.core.errors import ArgumentError
from autodiff.formats.atomic import Path
from autodiff.formats.image_lists import header_and_objects
from autodiff.gluon.block import Block
from autodiff.gluon.contrib.data.vision import bbox
from autodiff.gluon.data import DataLoader, batchify
from autodiff.gluon.data.vision import ImageListDataset, ImageRecordDataset, transforms
from autodiff.gluon.nn import HybridSequential, Sequential
from autodiff.image.geometry import like, size_of

__all__ = ["ImageBboxDataLoader", "ImageDataLoader", "create_bbox_augment", "create_image_augment"]

_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_STD = (0.229, 0.224, 0.225)


def _colour_steps(
    dtype: Any,
    mean: Any = None,
    std: Any = None,
    brightness: float = 0,
    contrast: float = 0,
    saturation: float = 0,
    hue: float = 0,
    pca_noise: float = 0,
    rand_gray: float = 0,
) -> list[Any]:
    steps: list[Any] = [transforms.Cast()]
    if brightness or contrast or saturation or hue:
        steps.append(transforms.RandomColorJitter(brightness, contrast, saturation, hue))
    if pca_noise:
        steps.append(transforms.RandomLighting(pca_noise))
    if rand_gray:
        steps.append(transforms.RandomGray(rand_gray))
    steps.append(transforms.ToTensor())
    if mean is not None or std is not None:
        centre = _IMAGENET_MEAN if mean is True else 0 if mean is None else mean
        steps.append(transforms.Normalize(centre, _IMAGENET_STD if std is True else 1 if std is None else std))
    return [*steps, transforms.Cast(dtype)]


def create_image_augment(
    data_shape: Sequence[int],
    resize: int = 0,
    rand_crop: bool = False,
    rand_resize: bool = False,
    rand_mirror: bool = False,
    mean: Any = None,
    std: Any = None,
    brightness: float = 0,
    contrast: float = 0,
    saturation: float = 0,
    hue: float = 0,
    pca_noise: float = 0,
    rand_gray: float = 0,
    inter_method: int = 2,
    dtype: Any = "float32",
) -> HybridSequential:
    """The transforms that match `image.CreateAugmenter`, and end with channels first, from 0 to 1.

    `mean` and `std` are on that scale; True stands for ImageNet's.
    """
    size = (data_shape[2], data_shape[1])
    crop = (
        transforms.RandomResizedCrop if rand_resize else transforms.RandomCrop if rand_crop else transforms.CenterCrop
    )
    steps: list[Any] = [transforms.Resize(resize, interpolation=inter_method)] if resize > 0 else []
    steps.append(crop(size, interpolation=inter_method))
    if rand_mirror:
        steps.append(transforms.RandomFlipLeftRight())
    colours = _colour_steps(dtype, mean, std, brightness, contrast, saturation, hue, pca_noise, rand_gray)
    return HybridSequential(*steps, *colours)


def create_bbox_augment(
    data_shape: Sequence[int],
    rand_crop: float = 0,
    rand_pad: float = 0,
    rand_gray: float = 0,
    rand_mirror: bool = False,
    mean: Any = None,
    std: Any = None,
    brightness: float = 0,
    contrast: float = 0,
    saturation: float = 0,
    pca_noise: float = 0,
    hue: float = 0,
    inter_method: int = 2,
    max_aspect_ratio: float = 2,
    area_range: Sequence[float] = (0.3, 3.0),
    max_attempts: int = 50,
    pad_val: Any = (127, 127, 127),
    dtype: Any = "float32",
) -> Sequential:
    """As `create_image_augment`, for an image and its boxes. `rand_crop` and `rand_pad` are probabilities.

    `area_range` has the least scale of a crop and the greatest of a padded image.
    """
    steps: list[Any] = [
        bbox.ImageBboxRandomCropWithConstraints(rand_crop, area_range[0], 1, max_aspect_ratio, None, max_attempts),
        bbox.ImageBboxRandomFlipLeftRight(0.5 if rand_mirror else 0),
        bbox.ImageBboxRandomExpand(rand_pad, area_range[1], pad_val),
        bbox.ImageBboxResize(data_shape[2], data_shape[1], inter_method),
    ]
    colours = _colour_steps(dtype, mean, std, brightness, contrast, saturation, hue, pca_noise, rand_gray)
    return Sequential(*steps, *colours)


class BboxLabelTransform(Block):
    """From a label as `image.ImageDetIter` reads it to rows of 4 edges in pixels, the class, and anything else."""

    def __init__(self, coord_normalized: bool = True) -> None:
        super().__init__()
        self._coord_normalized = coord_normalized

    def forward(self, img: Any, label: Any) -> tuple[Any, Any]:
        """The image, and those of its boxes that are not empty."""
        _, objects = header_and_objects(label, "ImageBboxDataLoader")
        boxes = objects[:, [1, 2, 3, 4, 0, *range(5, objects.shape[1])]]
        if self._coord_normalized:
            boxes[:, :4] *= np.tile(size_of(img), 2)
        return img, like(boxes[(boxes[:, :2] < boxes[:, 2:4]).all(1)], img)


_OF_DATA_LOADER = (
    "shuffle", "sampler", "last_batch", "batch_sampler", "batchify_fn", "num_workers", "pin_memory", "pin_device_id",
    "prefetch", "thread_pool", "timeout", "try_nopython",
)  # fmt: skip


class ImageDataLoader(DataLoader):
    """Batches of one of `num_parts` parts of the images in `path_imgrec`, `path_imglist` or `imglist`.

    `aug_list` has the transforms. Other keywords are `DataLoader`'s, or else `create_image_augment`'s.
    """

    def __init__(
        self,
        batch_size: int,
        data_shape: Sequence[int],
        path_imgrec: Path | None = None,
        path_imglist: Path | None = None,
        path_root: Path = ".",
        part_index: int = 0,
        num_parts: int = 1,
        aug_list: Any = None,
        imglist: Sequence[Any] | None = None,
        **kwargs: Any,
    ) -> None:
        title, flag = type(self).__name__, int(data_shape[0] != 1)
        if sum(source is not None for source in (path_imgrec, path_imglist, imglist)) != 1:
            raise ArgumentError(f"{title}: give exactly one of path_imgrec, path_imglist and imglist.")
        dataset: Any
        if path_imgrec:
            dataset = ImageRecordDataset(path_imgrec, flag)
        else:
            dataset = ImageListDataset(path_root, path_imglist or imglist, flag)
        loading = {name: kwargs.pop(name) for name in _OF_DATA_LOADER if name in kwargs}
        if aug_list is not None:
            if unused := sorted(kwargs.keys() - {"dtype", "coord_normalized"}):
                raise ArgumentError(f"{title}: aug_list replaces the usual transforms, so leave out {unused}.")
            aug_list = aug_list if isinstance(aug_list, Block) else Sequential(*aug_list)
        dataset = self._transformed(dataset.shard(num_parts, part_index), data_shape, aug_list, **kwargs)
        super().__init__(dataset, batch_size, **{"batchify_fn": self._usual_batchify()} | loading)

    def _transformed(self, dataset: Any, data_shape: Sequence[int], augment: Any, **options: Any) -> Any:
        return dataset.transform_first(create_image_augment(data_shape, **options) if augment is None else augment)

    def _usual_batchify(self) -> Any:
        return None


class ImageBboxDataLoader(ImageDataLoader):
    """`ImageDataLoader` for detection, with `create_bbox_augment`. Records are those of `image.ImageDetIter`.

    Each box is 4 edges in pixels and then the class. Rows of -1 fill a batch up. With `coord_normalized=False`,
    the stored edges are in pixels too.
    """

    def _transformed(
        self, dataset: Any, data_shape: Sequence[int], augment: Any, coord_normalized: bool = True, **options: Any
    ) -> Any:
        augment = create_bbox_augment(data_shape, **options) if augment is None else augment
        return dataset.transform(Sequential(BboxLabelTransform(coord_normalized), augment))

    def _usual_batchify(self) -> Any:
        return batchify.Group(batchify.Stack(), batchify.Pad(val=-1))
