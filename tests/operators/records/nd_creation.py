import numpy as np

from tests.operators.record import Call, Record
from tests.support import values

NEGATIVE = [(Call((2, -1)), "none is negative")]

for name in ("zeros", "empty"):
    Record(f"nd.{name}", np.zeros, [Call((2, 3)), Call(3, dtype="int8"), Call((0, 2))], NEGATIVE)
Record("nd.ones", np.ones, [Call((2, 3)), Call(3, dtype="float16")], NEGATIVE)
Record("nd.full", np.full, [Call((2, 3), 1.5), Call(2, 2**60 + 1, dtype="int64")], [(Call(2, "x"), "a number")])
Record("nd.zeros_like", np.zeros_like, [Call(values(2, 3)), Call(np.arange(3)), Call(values(2), dtype="int64")])
Record("nd.ones_like", np.ones_like, [Call(values(2, 3)), Call(values(0)), Call(values(2), dtype="int64")])
Record("nd.identity", np.copy, [Call(values(2, 3)), Call(values())])
Record("nd.shape_array", lambda x: np.array(x.shape), [Call(values(2, 0, 3))], derivatives=0)
Record("nd.size_array", np.size, [Call(values(2, 3)), Call(values())], derivatives=0)
Record(
    "nd.Cast",
    lambda x, dtype: x.astype(dtype),
    [Call(values(2, 3), dtype="float64"), Call(values(2, 3) * 4, dtype="int32")],
    [(Call(values(2), dtype="complex64"), "dtype must be")],
    derivatives=0,
)
Record(
    "nd.amp_cast",
    lambda x, dtype: x.astype(dtype) if x.dtype.kind == "f" else x,
    [Call(values(2, 3), dtype="float64"), Call(np.arange(3), dtype="float16")],
    [(Call(values(2), dtype="complex64"), "dtype must be")],
    derivatives=0,
)
Record(
    "nd.amp_multicast",
    lambda *data, num_outputs, cast_narrow=False: list(data),
    [Call(values(2), np.arange(3), values(1, 2), num_outputs=3, cast_narrow=True)],
    [(Call(values(2), num_outputs=2), "Make them equal")],
)
Record(
    "nd.cast_storage",
    lambda x, stype: x,
    [Call(values(2, 3), "default")],
    [(Call(values(2, 3), "coo"), "stype must be")],
)
Record(
    "nd.arange",
    lambda *bounds, repeat=1, dtype="float64": np.arange(*bounds, dtype=dtype).repeat(repeat),
    [Call(4), Call(2, -1, -0.75, repeat=2), Call(3, 1), Call(2**60, 2**60 + 5, 2, dtype="int64")],
    [(Call(0, 3, 0), "a step that is not 0"), (Call(np.inf), "finite"), (Call(2, infer_range=True), "not supported")],
)
Record(
    "nd.linspace",
    np.linspace,
    [Call(0.1, 1, 4), Call(0, 1, 4, endpoint=False), Call(2, 3, 1), Call(0, 1, 0)],
    [(Call(0, 1, -1), "0 or more")],
)
Record("nd.eye", np.eye, [Call(3), Call(2, 4, 1), Call(3, k=-1, dtype="int32"), Call(0)], [(Call(-1), "0 or more")])
