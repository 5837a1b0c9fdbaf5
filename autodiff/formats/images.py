"""Image files to arrays of height, width and channels, and back, with Pillow."""

from __future__ import annotations

import contextlib
import io
from typing import Any

import numpy as np

from autodiff.core.dtypes import UINT8, Data
from autodiff.core.errors import ArgumentError, FormatError
from autodiff.core.extras import import_extra

# Pillow knows more formats, but reads some of them by starting other programs.
_READABLE = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP")
_WRITABLE = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG", ".bmp": "BMP"}
_ORIENTATION = 0x0112  # the tag, in EXIF and TIFF
_UNDO_QUARTER_TURN = {5: "TRANSPOSE", 6: "ROTATE_90", 7: "TRANSVERSE", 8: "ROTATE_270"}
_JPEG_END = b"\xff\xd9"
# Data for a JPEG decoder that wants more, whichever restart marker it waits for.
_JPEG_FILLER = b"".join(b"\xaa" * 16 + bytes([0xFF, 0xD0 + restart]) for restart in range(8)) + b"\xaa" * 16


def _pillow(module: str) -> Any:
    return import_extra(f"PIL.{module}", "image", "Reading and writing images")


def decode(content: bytes, flag: int = 1, source: str = "the data", upright: tuple[str, ...] = ()) -> Data:
    """The pixels as uint8: in RGB (`flag` 1 or more), in grey (0), or with the channels that are stored (-1).

    Only the formats named in `upright` are turned as their EXIF data says.
    """
    if flag < -1:
        raise ArgumentError(f"flag must be 1 for colour, 0 for grey or -1 for as stored, got {flag!r}.")
    pillow = _pillow("Image")
    try:
        image = _loaded(content)
        if image.format in upright:
            with contextlib.suppress(Exception):  # damaged EXIF data leaves the pixels good
                _pillow("ImageOps").exif_transpose(image, in_place=True)
        if image.mode.startswith("I"):  # 16 bits, which converting would clip
            image = pillow.fromarray((np.asarray(image) >> 8).astype(UINT8))
        stored = "RGBA" if image.has_transparency_data else "L" if image.mode in ("1", "L") else "RGB"
        pixels = np.array(image.convert({-1: stored, 0: "L"}.get(flag, "RGB")))
    except MemoryError:
        raise FormatError(f"{source} cannot be read as an image: it claims more pixels than fit in memory.") from None
    except Exception as cause:  # Pillow's decoders report damage with errors of many classes
        reason = f"it is none of {', '.join(_READABLE)}" if "identify" in str(cause) else cause
        raise FormatError(f"{source} cannot be read as an image: {reason}.") from None
    return np.atleast_3d(pixels)


def _opened(content: bytes) -> Any:
    return _pillow("Image").open(io.BytesIO(content), formats=_READABLE)


def _loaded(content: bytes) -> Any:
    image = _opened(content)
    if image.mode == "F" or (image.mode == "I" and image.format == "TIFF"):
        raise ValueError("its pixels are floats, signed or of 32 bits, and have no set range. Save it with 8 or 16")
    # Pillow turns a TIFF as it loads it. MXNet flips one too, but never swaps its sides.
    undo = image.format == "TIFF" and _UNDO_QUARTER_TURN.get(image.tag_v2.get(_ORIENTATION))
    try:
        image.load()
    except OSError:
        content = content.removesuffix(_JPEG_END[:1])
        if not _lacks_only_its_end_marker(image, content):
            raise
        return _opened(content + _JPEG_END)
    return image.transpose(_pillow("Image").Transpose[undo]) if undo else image


def _lacks_only_its_end_marker(image: Any, content: bytes) -> bool:
    """Whether it is a JPEG of one scan in which no pixel depends on what would follow."""
    if image.format != "JPEG" or image.info.get("progressive"):
        return False
    return _opened(content + _JPEG_END).tobytes() == _opened(content + _JPEG_FILLER + _JPEG_END).tobytes()


def encode(pixels: Data, extension: str, quality: int) -> bytes:
    """The bytes of an image file. `quality` is JPEG's, from 1 to 100, or PNG's compression, from 0 to 9."""
    kind, pixels = _WRITABLE.get(extension.lower()), np.atleast_3d(pixels)
    if kind is None or pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4) or not pixels.size:
        raise ArgumentError(
            f"cannot write shape {pixels.shape} as {extension!r}. "
            f"Give a height, a width and 1, 3 or 4 channels, and one of {', '.join(_WRITABLE)}."
        )
    if pixels.dtype != UINT8:
        pixels = np.clip(np.rint(pixels), 0, 255).astype(UINT8)
    pixels = pixels[..., 0] if pixels.shape[2] == 1 else pixels[..., : 3 if kind == "JPEG" else 4]
    stream = io.BytesIO()
    _pillow("Image").fromarray(pixels).save(stream, kind, quality=quality, compress_level=min(quality, 9))
    return stream.getvalue()


def swap_red_and_blue(pixels: Data) -> Data:
    """RGB as BGR, or the reverse; grey and alpha stay."""
    if pixels.ndim != 3 or pixels.shape[2] < 3:
        return pixels
    return pixels.take([2, 1, 0, *range(3, pixels.shape[2])], axis=2)


def warp(pixels: Data, to_source: Data, size: tuple[int, int], order: int, fill: int) -> Data:
    """An image of `size`, whose pixel (x, y) is read at `to_source @ (x, y, 1)`, interpolated to `order` 0, 1 or 3."""
    pillow, channels = _pillow("Image"), pixels.shape[2]
    linear = to_source[:, :2]
    matrix = np.column_stack([linear, to_source[:, 2] + 0.5 - linear.sum(1) / 2])  # Pillow's centres lie at halves
    method = {0: pillow.NEAREST, 1: pillow.BILINEAR, 3: pillow.BICUBIC}[order]
    source = pillow.fromarray(pixels[..., 0] if channels == 1 else pixels)
    warped = source.transform(size, pillow.AFFINE, matrix.ravel().tolist(), method, fillcolor=(fill,) * channels)
    return np.atleast_3d(np.array(warped))
