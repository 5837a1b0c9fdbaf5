"""Image files as arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from autodiff.core.dtypes import UINT8
from autodiff.core.errors import ArgumentTypeError
from autodiff.engine.array import Array, default_dialect, from_data
from autodiff.formats import images
from autodiff.formats.atomic import Path
from autodiff.formats.kinds import opened

__all__ = ["imdecode", "imread"]


def _decoded(content: bytes, flag: int, to_rgb: bool, out: Any, source: str) -> Any:
    pixels = images.decode(content, flag, source)
    image = from_data(pixels if to_rgb else images.swap_red_and_blue(pixels), UINT8, default_dialect())
    return image if out is None else image.copyto(out)


def imdecode(buf: Any, flag: int = 1, to_rgb: bool = True, out: Any = None) -> Any:
    """The bytes of an image file as uint8 pixels: in colour (`flag` 1), RGB or else BGR, or in grey (0).

    EXIF data does not turn it.
    """
    if not isinstance(buf, bytes | bytearray | memoryview | np.ndarray | Array):
        raise ArgumentTypeError(f"imdecode: expected bytes, got {type(buf).__name__}. Use imread for a file's name.")
    return _decoded(np.asarray(buf).tobytes() if isinstance(buf, Array) else bytes(buf), flag, to_rgb, out, "the data")


def imread(filename: Path, flag: int = 1, to_rgb: bool = True, out: Any = None) -> Any:
    """An image file, as `imdecode` gives it."""
    with opened(filename) as file:
        return _decoded(file.read(), flag, to_rgb, out, str(filename))
