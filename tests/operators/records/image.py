"""The other filters of `resize`, and what random operators draw, are in tests/operators/test_images.py."""

import colorsys

import numpy as np
from scipy import ndimage

from tests.operators.record import Call, Record
from tests.support import positive

IMAGE, BATCH = positive(4, 5, 3) * 160, positive(2, 4, 5, 1) * 160
PIXELS = IMAGE.astype("uint8")
LUMA = np.array([[0.299], [0.587], [0.114]])
FLAT = (Call(IMAGE[0]), "Give an image|Give one image")


def resize(data, size, keep_ratio=False):
    *_, height, width, _ = data.shape
    size = (width * size // min(width, height), height * size // min(width, height)) if keep_ratio else size
    factors = [*[1] * (data.ndim - 3), size[1] / height, size[0] / width, 1]
    return ndimage.zoom(data, factors, order=1, mode="nearest", grid_mode=True)


def hue(data, turns, _):
    def turn(pixel):
        angle, saturation, value = colorsys.rgb_to_hsv(*pixel)
        return colorsys.hsv_to_rgb((angle + turns) % 1, saturation, value)

    return np.apply_along_axis(turn, -1, data)


Record("nd.image.to_tensor", lambda x: np.moveaxis(x, -1, -3) / 255, [Call(PIXELS), Call(BATCH)], [FLAT], derivatives=0)
Record(
    "nd.image.normalize",
    lambda x, mean, std: (x - np.reshape(mean, (-1, 1, 1))) / np.reshape(std, (-1, 1, 1)),
    [Call(positive(3, 2, 2), (0.1, 0.2, 0.3), (2, 3, 4)), Call(positive(2, 3, 2, 2), 0.5, 2)],
    bad=[(Call(positive(3, 2, 2), (1, 2)), "Give 1 or 3 of each")],
)
Record(
    "nd.image.resize",
    resize,
    [Call(IMAGE, (3, 7)), Call(BATCH, 6, keep_ratio=True)],
    bad=[
        (Call(IMAGE, 0), "at least 1"),
        (Call(IMAGE, 3, interp=9), "interp must be one of"),
        (Call(IMAGE, (1, 2, 3)), "size is"),
    ],
)
Record(
    "nd.image.crop",
    lambda data, x, y, width, height: data[..., y : y + height, x : x + width, :],
    [Call(PIXELS, 1, 2, 4, 1), Call(BATCH, x=0, y=1, width=2, height=3)],
    bad=[(Call(IMAGE, 1, 1, 5, 2), "do not lie in an image of 5 by 4")],
)
for name, axis in ("left_right", -2), ("top_bottom", -3):
    Record(f"nd.image.flip_{name}", lambda x, axis=axis: np.flip(x, axis), [Call(PIXELS), Call(BATCH)], [FLAT])
    Record(
        f"nd.image.random_flip_{name}",
        lambda x, p, axis=axis: np.flip(x, axis) if p else x,
        [Call(PIXELS, p=1), Call(IMAGE, p=0)],
        bad=[FLAT, (Call(IMAGE, p=2), "between 0 and 1")],
    )
Record(
    "nd.image.random_brightness",
    lambda x, factor, _: (x * factor).clip(0, 255 if x.dtype == "uint8" else None).astype(x.dtype),
    [Call(IMAGE, 1.5, 1.5), Call(PIXELS, 1.5, 1.5)],
    bad=[(Call(IMAGE, 2, 1), "lower bound"), (Call(IMAGE[..., :2], 1, 2), "1 or 3")],
)
Record("nd.image.random_contrast", lambda x, f, _: x * f + (x @ LUMA).mean() * (1 - f), [Call(IMAGE, 0.6, 0.6)])
Record("nd.image.random_saturation", lambda x, f, _: x * f + x @ LUMA * (1 - f), [Call(IMAGE, 0.6, 0.6)])
Record("nd.image.random_hue", hue, [Call(IMAGE, 0.2, 0.2), Call(IMAGE, -1.4, -1.4)])
Record(
    "nd.image.random_color_jitter", None, [Call(IMAGE, 0.3, 0.3, 0.3, 0.1)], [(Call(IMAGE, -1, 0, 0, 0), "brightness")]
)
Record("nd.image.adjust_lighting", None, [Call(IMAGE, (0.1, 0.2, -0.3))], [(Call(IMAGE, (1, 2)), "three numbers")])
Record("nd.image.random_lighting", None, [Call(IMAGE, 0.1)])
Record(
    "nd.image.random_crop",
    None,
    [Call(BATCH, width=3, height=2), Call(IMAGE, width=6, height=6)],
    bad=[(Call(IMAGE, (0, 2), width=2, height=2), "xrange must be between 0 and 1")],
)
Record(
    "nd.image.random_resized_crop",
    None,
    [Call(IMAGE, width=3, height=2)],
    bad=[(Call(IMAGE, width=0, height=2), "width must be more than 0")],
)
