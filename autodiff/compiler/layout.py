"""The primitive by which a back end asks for a layout in memory. It has a NumPy meaning too, to test passes by."""

from __future__ import annotations

from autodiff.primitives import Kind, Primitive, Value

LAID_OUT = Primitive("laid_out", Kind.LAYOUT, lambda x, reach: x, lambda x, reach: x.spec)


def laid_out(x: Value, reach: int | None = None) -> Value:
    """`x`, in C order in memory.

    With `reach`, memory that holds it already will do if its rows are contiguous and at most that many bytes apart.
    """
    return LAID_OUT(x, reach=reach)
