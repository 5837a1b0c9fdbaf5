import numpy as np

from tests.operators.record import Call, Record
from tests.support import values


def like_numpy(name, samples, bad=(), **options):
    Record(f"np.{name}", getattr(np, name), samples, bad, **options)


for name in ("zeros", "ones"):
    like_numpy(
        name, [Call((2, 3)), Call(0, "int8", "C"), Call(())], [(Call(-1), "negative"), (Call(2, order="F"), "F")]
    )
    like_numpy(f"{name}_like", [Call(values(2, 3)), Call(values(), dtype="int32")], [(Call("x"), "expected an array")])
like_numpy(
    "full",
    [Call((2, 3), 1), Call(2, 0.5), Call((), True), Call(2, 2**63), Call(2, 2.5, "int8"), Call((2, 3), values(3))],
    [(Call(2, 300, "uint8"), "does not fit"), (Call(2, values(3)), "cannot broadcast")],
)
like_numpy("full_like", [Call(values(2), 3), Call(np.arange(2), 2.5), Call(values(2), True, "bool")])
like_numpy("copy", [Call(values(2, 3)), Call(values())])
Record(
    "np.ndarray.astype",
    np.ndarray.astype,
    [Call(values(3) * 4, "int32"), Call(values(3), dtype="float64"), Call(np.arange(3), "bool")],
    [(Call(values(2), "complex64"), "must be a dtype"), (Call(values(2), "int8", casting="safe"), "breaks the rule")],
)

Record(
    "np.arange",
    lambda *args, dtype=float: np.arange(*args, dtype=dtype),
    [Call(4), Call(1, 2, 0.3), Call(5, -3, -2, dtype="int64"), Call(3, 1)],
    [(Call(0, 1, 0), "non-zero step")],
)
like_numpy(
    "linspace",
    [Call(0, 1, 5), Call(2.5, -1, 4, False), Call(-3, 4, 5, dtype="int32"), Call(1, 2, 1), Call(1, 2, 0)],
    [(Call(0, 1, -1), "0 or more"), (Call(0, 1, axis=1), "one axis")],
)
like_numpy("logspace", [Call(0, 2, 3), Call(1, 3, 4, False, 2.0)])
like_numpy("indices", [Call((2, 3)), Call((2,), "int32"), Call((2, 0))], [(Call((2, -1)), "negative")])
like_numpy(
    "meshgrid",
    [Call(values(2), values(3), values(1)), Call(values(2), values(3), indexing="ij", sparse=True), Call(values(2))],
    [(Call(values(2), indexing="yx"), "'xy' or 'ij'")],
)
for name in ("hanning", "hamming", "blackman"):
    like_numpy(name, [Call(6), Call(1), Call(0)])

for name in ("eye", "tri"):
    like_numpy(name, [Call(3), Call(2, 4, 1), Call(3, 2, -1, "int32"), Call(0)], [(Call(-1), "0 or more")])
like_numpy("identity", [Call(3), Call(0, "int8")])
for name in ("tril_indices", "triu_indices"):
    like_numpy(name, [Call(3), Call(2, 1, 4)])
like_numpy("triu_indices_from", [Call(values(2, 3), 1)], [(Call(values(2)), "two axes")])
like_numpy("diag_indices_from", [Call(values(2, 2, 2))], [(Call(values(2, 3)), "no main diagonal")])
