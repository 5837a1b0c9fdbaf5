import numpy as np

from tests.operators.record import Call, Record
from tests.operators.records.nd_images import convolution
from tests.support import positive, values


def rounded(x, axes, data_range, activations="uint8", calibrated=False):
    if activations == "float":
        return x
    low, high = data_range if calibrated else (x.min(axes, keepdims=True), x.max(axes, keepdims=True))
    if activations == "int8":
        step = np.maximum(-low, high) / 127
        return np.rint(x / step).clip(-128, 127) * step
    step = (np.maximum(high, 0) - np.minimum(low, 0)) / 255
    first = np.rint(np.minimum(low, 0) / step)
    return np.rint(x / step).clip(first, first + 255) * step


def fully_connected(x, w, scale, bias=0, data_range=None, *, num_hidden, no_bias=False, flatten=True, **rounding):
    return rounded(x.reshape(len(x), -1) if flatten else x, -1, data_range, **rounding) @ (w.T * scale) + bias


def int8_convolution(x, w, scale, bias=0, data_range=None, *, activations="uint8", calibrated=False, **options):
    x = rounded(x, tuple(range(1, x.ndim)), data_range, activations, calibrated)
    return convolution(x, (w.T * scale).T, np.array([bias]).ravel(), **options)


def weights(*shape):
    return (values(*shape) * 80).astype("int8"), positive(shape[0]) / 80


ROWS, IMAGES, RANGE = values(3, 2, 8), values(2, 4, 5, 6), np.float32([-0.7, 1.2])
Record(
    "nd.contrib.int8_fully_connected",
    fully_connected,
    [
        Call(ROWS, *weights(5, 16), values(5), num_hidden=5),
        Call(ROWS, *weights(5, 8), values(5), RANGE, num_hidden=5, flatten=False, calibrated=True),
        Call(ROWS, *weights(5, 8), num_hidden=5, flatten=False, no_bias=True, activations="int8"),
        Call(ROWS, *weights(5, 16), values(5), num_hidden=5, activations="float"),
    ],
    bad=[
        (Call(ROWS, values(5, 16), positive(5), num_hidden=5, no_bias=True), "an int8 weight, got float32 and float32"),
        (Call(ROWS, *weights(5, 16), values(5), num_hidden=5, calibrated=True), "data_range is missing"),
        (Call(ROWS, *weights(5, 16), values(5), RANGE, num_hidden=5, calibrated=True, activations="float"), "no range"),
        (Call(ROWS, weights(5, 16)[0], positive(4), num_hidden=5, no_bias=True), r"weight_scale has shape \(4,\)"),
    ],
    derivatives=0,
)
FILTERS = {"kernel": (3, 2), "num_filter": 6, "pad": (1, 1)}
Record(
    "nd.contrib.int8_convolution",
    int8_convolution,
    [
        Call(IMAGES, *weights(6, 4, 3, 2), values(6), stride=(2, 1), **FILTERS),
        Call(IMAGES, *weights(6, 4, 3, 2), values(6), RANGE, calibrated=True, activations="int8", **FILTERS),
        Call(IMAGES, *weights(6, 3, 2, 3), num_group=2, layout="NHWC", no_bias=True, **FILTERS),
        Call(IMAGES, *weights(6, 4, 3, 2), values(6), activations="float", **FILTERS),
    ],
    bad=[(Call(IMAGES, *weights(6, 3, 3, 2), values(6), **FILTERS), r"weight has shape \(6, 3, 3, 2\)")],
    derivatives=0,
)
