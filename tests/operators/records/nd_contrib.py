import numpy as np

import autodiff as mx
from tests.operators.record import Call, Record
from tests.operators.recorded import RecordedByMXNet
from tests.support import values

DATA, ODD = values(3, 4), np.array([0, np.nan, np.inf, -np.inf], "float32")

RecordedByMXNet(
    "nd.contrib.interleaved_matmul_selfatt_qk",
    [Call(values(3, 2, 12), heads=2)],
    bad=[(Call(values(3, 2, 12), heads=3), "each of 3 heads"), (Call(values(3, 2, 12), heads=0), "each of 0 heads")],
)
RecordedByMXNet(
    "nd.contrib.interleaved_matmul_selfatt_valatt",
    [Call(values(3, 2, 12), values(4, 3, 3), heads=2)],
    bad=[(Call(values(3, 2, 12), values(2, 3, 3), heads=2), "attention has shape")],
)
RecordedByMXNet("nd.contrib.interleaved_matmul_encdec_qk", [Call(values(5, 2, 4), values(3, 2, 8), heads=2)])
RecordedByMXNet("nd.contrib.interleaved_matmul_encdec_valatt", [Call(values(3, 2, 8), values(4, 5, 3), heads=2)])
Record("nd.contrib.div_sqrt_dim", lambda x: x / 2, [Call(DATA)])


def arange_like(x, start=0, step=1, repeat=1, axis=None):
    shape = x.shape if axis is None else x.shape[axis]
    return (start + np.arange(np.prod(shape)) // repeat * step).reshape(shape).astype(x.dtype)


Record(
    "nd.contrib.arange_like",
    arange_like,
    [Call(DATA, 1, 0.5, 2), Call(np.ones((2, 3), "int32"), axis=-1), Call(values(0, 2))],
    bad=[(Call(DATA, repeat=0), "repeat")],
    derivatives=0,
)
Record(
    "nd.contrib.index_array",
    lambda x, axes=(0, 1): np.moveaxis(np.indices(x.shape)[list(axes)], 0, -1),
    [Call(DATA), Call(DATA, axes=(-1,))],
    derivatives=0,
)
Record(
    "nd.contrib.index_copy",
    lambda x, index, new: np.stack([new[1], x[1], new[0]]),
    [Call(DATA, np.array([2, 0]), values(2, 4))],
    bad=[(Call(DATA, np.array([3, 0]), values(2, 4)), "index 3"), (Call(DATA, np.array([0]), DATA), "new_tensor has")],
)
Record(
    "nd.contrib.boolean_mask",
    lambda x, index, axis=0: np.compress(index, x, axis),
    [Call(DATA, np.array([1, 0, 2])), Call(DATA, np.array([0, 1, 1, 0]), axis=1), Call(DATA, np.array([0, 0, 0]))],
    bad=[(Call(DATA, np.array([1, 0])), "index has shape")],
    compiles=False,
)
for name in ("isnan", "isinf", "isfinite"):
    Record(f"nd.contrib.{name}", getattr(np, name), [Call(ODD)], dtype="float32", derivatives=0)
Record(
    "nd.contrib.allclose",
    lambda a, b, equal_nan=True: np.uint8(np.allclose(a, b, equal_nan=equal_nan)),
    [Call(ODD, ODD), Call(ODD, ODD, equal_nan=False), Call(ODD, -ODD), Call(DATA, DATA * np.float32(1 + 1e-6))],
    derivatives=0,
)
Record("nd.contrib.quadratic", lambda x, *factors: np.polyval(factors, x), [Call(DATA, 2, -1, 3)])
Record("nd.contrib.gradientmultiplier", lambda x, scalar: x, [Call(DATA, -2)], derivatives=0)
Record("nd.contrib.sign_ste", np.sign, [Call(DATA)], derivatives=0)
Record(
    "nd.contrib.round_ste",
    lambda x: np.array([-3.0, 0, 1, 2]),
    [Call(np.float32([-2.5, 0.49, 0.5, 1.7]))],
    derivatives=0,
)


def running_products(x, first):
    outputs, (last,) = mx.nd.contrib.foreach(lambda row, states: (row + states[0], [row * states[0]]), x, [first])
    return [outputs, last]


def doubling(x, count):
    outputs, last = mx.nd.contrib.while_loop(lambda y, n: n > 0, lambda y, n: (y * x, [y * y, n - 1]), [x, count], 3)
    return [outputs, last[0]]


Record(
    "nd.contrib.foreach",
    lambda x, first: [x + np.cumprod([first, *x], 0)[:-1], first * x.prod(0)],
    [Call(DATA, values(4)), Call(values(0, 4), values(4))],
    function=running_products,
)
Record(
    "nd.contrib.while_loop",
    lambda x, count: [np.stack([x ** (2**i + 1) * (i < count) for i in range(3)]), x ** (2 ** min(count[0], 3))],
    [Call(values(4), np.array([count])) for count in (0, 2, 5)],
    function=doubling,
)
Record(
    "nd.contrib.cond",
    lambda x: np.sqrt(x) if x.min() > 0 else x * x,
    [Call(DATA), Call(abs(DATA))],
    function=lambda x: mx.nd.contrib.cond(x.min() > 0, x.sqrt, lambda: x * x),
)


def waves(length):
    """The cosine and the negated sine of each frequency, in turn."""
    angles = 2 * np.pi * np.outer(np.arange(length), np.arange(length)) / length
    return np.stack([np.cos(angles), -np.sin(angles)], -1).reshape(length, -1)


ROWS = [Call(DATA), Call(values(2, 1, 6)), Call(values(0, 2))]
Record(
    "nd.contrib.fft", lambda x: x @ waves(x.shape[-1]), [*ROWS, Call(values(3))], [(Call(values(2, 0)), "not empty")]
)
Record("nd.contrib.ifft", lambda x: x @ waves(x.shape[-1] // 2).T, ROWS, [(Call(values(2, 3)), "imaginary part")])
PLACES = np.array([[2, 0, 2, 1]])
Record(
    "nd.contrib.count_sketch",
    lambda x, h, s, out_dim: x * s @ np.eye(out_dim)[h[0]],
    [Call(x, PLACES, values(1, 4), out_dim=3) for x in (DATA, values(2, 1, 4), values(0, 4))],
    [
        (Call(DATA, PLACES, values(4), out_dim=2), "index 2 is out of range"),
        (Call(DATA, PLACES, values(3), out_dim=3), "4 elements"),
        (Call(DATA, PLACES, values(4), out_dim=0), "1 or more"),
    ],
)
