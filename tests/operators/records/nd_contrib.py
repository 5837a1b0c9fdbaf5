import numpy as np

import autodiff as mx
from tests.operators.record import Call, Record
from tests.operators.recorded import RecordedByMXNet
from tests.support import positive, values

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
    lambda x: np.array([-3.0, 0, 1, 2, np.inf]),
    [Call(np.float32([-2.5, 0.49, 0.5, 1.7, np.inf]))],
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
Record(
    "nd.contrib.dynamic_reshape",
    lambda x, shape: x.reshape([size or x.shape[axis] for axis, size in enumerate(shape)]),
    [Call(DATA, np.array([0, 2, -1])), Call(DATA, np.array([12]))],
    bad=[(Call(DATA, np.array([5])), "12|3, 4"), (Call(DATA, np.float32([1.5, 8])), "whole numbers")],
    compiles=False,
)
Record(
    "nd.IdentityAttachKLSparseReg",
    lambda x, **_: x,
    [Call(positive(3, 4) / 2, moving_avg=positive(4) / 2)],
    bad=[(Call(DATA, moving_avg=positive(3)), "moving_avg has shape")],
    derivatives=0,  # its gradient is a penalty's, which test_edges.py checks
    training=True,
)


def hawkes(lda, alpha, beta, state, lags, marks, lengths, ends):
    """From the definition: each event's intensity sums over all earlier events."""
    totals, states = np.zeros(len(lda)), np.zeros(state.shape)
    for sample, process in np.ndindex(state.shape):
        times = lags[sample, : lengths[sample]].cumsum()[marks[sample, : lengths[sample]] == process]
        starts, sizes = np.append(0, times), np.append(state[sample, process], np.ones(len(times)))
        for count, time in enumerate(times, 1):
            memory = sizes[:count] @ np.exp(-beta[process] * (time - starts[:count]))
            totals[sample] += np.log(lda[sample, process] + alpha[process] * beta[process] * memory)
        left = np.exp(-beta[process] * (ends[sample] - starts))
        totals[sample] -= lda[sample, process] * ends[sample] + alpha[process] * sizes @ (1 - left)
        states[sample, process] = sizes @ left
    return totals, states


RATES = (positive(3, 2), positive(2) / 2, positive(2, seed=1), positive(3, 2, seed=2), positive(3, 4, seed=3))
MARKS, PERIODS = np.int32([[0, 1, 1, 0], [1, 1, 0, 0], [0, 1, 0, 1]]), (np.array([4, 2, 0]), positive(3) + 6)
Record(
    "nd.contrib.hawkesll",
    hawkes,
    [Call(*RATES, MARKS, *PERIODS)],
    bad=[
        (Call(*RATES, MARKS + 1, *PERIODS), "index 2 is out of"),
        (Call(*RATES, MARKS.T, *PERIODS), "marks has shape"),
    ],
)


def window(steps, dilation, w, symmetric):
    """For each query, head and place in its window, a row that marks the key."""
    keys = np.arange(steps)[:, None, None] + dilation[:, None] * np.arange(-w, w + 1 if symmetric else 1)
    return keys[..., None] == np.arange(steps)


def window_mask(score, dilation, lengths, **how):
    valid = np.arange(score.shape[1]) < lengths[:, None]
    return np.einsum("bq,bk,qhjk->bqhj", valid, valid, window(score.shape[1], dilation, **how)).astype("float32")


HEADS, DILATION = values(2, 5, 2, 3), np.int32([1, 2])
WINDOWS = [
    (values(2, 5, 2, 3, seed=1), {"w": 1, "symmetric": True}),
    (values(2, 5, 2, 4), {"w": 3, "symmetric": False}),
]
Record(
    "nd.contrib.sldwin_atten_score",
    lambda query, key, dilation, **how: np.einsum("bqhu,bkhu,qhjk->bqhj", query, key, window(5, dilation, **how)),
    [Call(HEADS, values(2, 5, 2, 3, seed=2), DILATION, **how) for _, how in WINDOWS],
    bad=[(Call(HEADS, HEADS, DILATION, -1, True), "w must be"), (Call(HEADS, HEADS, MARKS, 1, True), "dilation has")],
)
Record(
    "nd.contrib.sldwin_atten_context",
    lambda score, value, dilation, **how: np.einsum("bqhj,bkhu,qhjk->bqhu", score, value, window(5, dilation, **how)),
    [Call(score, HEADS, DILATION, **how) for score, how in WINDOWS],
    bad=[(Call(HEADS, HEADS, DILATION, 1, False), "score has shape")],
)
Record(
    "nd.contrib.sldwin_atten_mask_like",
    window_mask,
    [Call(score, DILATION, np.int32([5, 3]), **how) for score, how in WINDOWS],
    bad=[(Call(HEADS, DILATION, np.int32([5]), 1, True), "valid_length has shape")],
    derivatives=0,
)
