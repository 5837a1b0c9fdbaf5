import numpy as np

from tests.operators.record import Call, Record
from tests.support import values

X = values(2, 3, 4)
COLUMN = values(2, 1, 1)


def reshaping(path, cases, bad):
    """A record whose calls keep the elements' order, each paired with the shape that it gives."""

    def reference(x, *args, **kwargs):
        plain = [arg for arg in args if not isinstance(arg, np.ndarray)], kwargs
        return x.reshape(
            next(shape for call, shape in cases if (call.map(id)[0][len(call.arrays) :], call.kwargs) == plain)
        )

    Record(path, reference, [call for call, _ in cases], bad)


reshaping(
    "nd.Reshape",
    [
        (Call(X, (0, -1)), (2, 12)),
        (Call(X, (-3, -2)), (6, 4)),
        (Call(X, (0, 0, -4, -1, 2)), (2, 3, 2, 2)),
        (Call(X, (-1, 0), reverse=True), (6, 4)),
        (Call(X, target_shape=(9, 0, 2), keep_highest=True), (2, 6, 2)),
        (Call(values(2, 0, 3), (0, -2)), (2, 0, 3)),
    ],
    [
        (Call(X, (5, -1)), "cannot reshape"),
        (Call(X, (0, 0, 0, 0)), "do not fit"),
        (Call(X, (-4, 3, -1, -2)), "do not fit"),
    ],
)
reshaping(
    "npx.reshape",
    [
        (Call(X, (-2, -1)), (2, 12)),
        (Call(X, (-5, -6, 2, -1)), (6, 2, 2)),
        (Call(X, (-4, -5), reverse=True), (2, 12)),
        (Call(COLUMN, (-2, -3, -4)), (2, 1)),
        (Call(values(2, 0), (0, 5)), (0, 5)),
    ],
    [(Call(X, (-3, -1)), "do not fit"), (Call(X, -1, order="F"), "order must be")],
)
reshaping(
    "nd.reshape_like",
    [(Call(X, values(6, 4)), (6, 4)), (Call(X, values(5, 2, 2), lhs_begin=-1, rhs_begin=1), (2, 3, 2, 2))],
    [(Call(X, values(5)), "cannot reshape"), (Call(X, X, lhs_end=4), "no axes from")],
)
Record("nd.NDArray.reshape", np.reshape, [Call(X, (4, -1))], [(Call(X, 5), "cannot reshape")])
reshaping("nd.Flatten", [(Call(X), (2, 12))], [])
Record("nd.expand_dims", np.expand_dims, [Call(X, -1), Call(values(), 0)], [(Call(X, 4), "out of range")])
Record("nd.squeeze", np.squeeze, [Call(COLUMN), Call(COLUMN, -1), Call(values(1, 1))], [(Call(X, 0), "size 1")])
Record("nd.transpose", np.transpose, [Call(X), Call(X, (0, -1, 1))], [(Call(X, (0, 1)), "each of its 3 axes")])
Record("nd.SwapAxis", np.swapaxes, [Call(X, 0, -1), Call(values(0, 2), 0, 1)], [(Call(X, 0, 3), "out of range")])
Record(
    "nd.moveaxis", np.moveaxis, [Call(X, 0, -1), Call(X, [0, 1], [-1, 0])], [(Call(X, [0, 1], 0), "one destination")]
)
Record("nd.reverse", np.flip, [Call(X, (0, 2)), Call(values(0, 2), -2)], [(Call(X, (1, 1)), "repeat an axis")])
Record("nd.tile", np.tile, [Call(X, (2, 1)), Call(values(2), (2, 1, 3)), Call(X, 0)], [(Call(X, -1), "0 or more")])
Record("nd.repeat", np.repeat, [Call(X, 2), Call(X, 3, axis=-2), Call(X, 0, axis=0)], [(Call(X, -1), "0 or more")])
Record(
    "nd.broadcast_to",
    lambda x, shape: x + np.zeros([size or 1 for size in shape]),
    [Call(COLUMN, (0, 3, 4)), Call(values(3), (2, 3))],
    [(Call(X, (2, 6, 4)), "Only sizes of 1 stretch"), (Call(COLUMN, (2, 3)), "cannot broadcast")],
)
Record(
    "nd.broadcast_axis",
    lambda x, axis, size: x.repeat(size[0], axis[0]).repeat(size[1], axis[1]),
    [Call(COLUMN, (2, 1), (4, 3))],
    [(Call(COLUMN, (1, 2), 3), "do not pair up"), (Call(COLUMN, 0, 4), "Only sizes of 1")],
)
Record(
    "nd.broadcast_like",
    lambda x, y, lhs_axes=None, rhs_axes=None: x.repeat(y.shape[rhs_axes], lhs_axes) if lhs_axes else x + 0 * y,
    [Call(COLUMN, X), Call(COLUMN, X, lhs_axes=1, rhs_axes=-1)],
    [(Call(X, COLUMN), "cannot broadcast"), (Call(COLUMN, X, lhs_axes=1), "do not pair up")],
)


def depth_to_space(x, b):
    batch, depth, height, width = x.shape
    result = np.empty((batch, depth // b**2, height * b, width * b))
    for place, channels in enumerate(np.split(x, b * b, 1)):
        result[:, :, place // b :: b, place % b :: b] = channels
    return result


def diag(x, k=0, axis1=0, axis2=1):
    return np.diag(x, k) if x.ndim == 1 else np.diagonal(x, k, axis1, axis2)


Record("nd.depth_to_space", depth_to_space, [Call(values(2, 8, 1, 3), 2)], [(Call(values(1, 6, 1, 1), 2), "squared")])
Record(
    "nd.space_to_depth",
    lambda x, b: np.concatenate([x[:, :, row::b, column::b] for row in range(b) for column in range(b)], 1),
    [Call(values(2, 3, 2, 4), 2)],
    [(Call(values(1, 1, 2, 3), 2), "multiples"), (Call(values(1, 1, 2, 2), 0), "block_size of 0")],
)
Record(
    "nd.diag",
    diag,
    [Call(values(3), -1), Call(values(0), 2), Call(values(3, 4), 2), Call(values(3, 4), -5), Call(X, -1, 2, 1)],
    [(Call(X, 0, 1, 1), "repeat an axis")],
)


def key(begin, end, step=()):
    return tuple(map(slice, begin, end, step or [None] * len(begin)))


def assigned(x, value, *bounds):
    x = x.copy()
    x[key(*bounds)] = value
    return x


Record(
    "nd.slice",
    lambda x, *bounds: x[key(*bounds)],
    [Call(X, (1, None), (9, -1)), Call(X, (None, 2, 1), (None, 0, 4), (-1, -1, 2)), Call(X, (2,), (1,))],
    [(Call(X, (0, 0), (1,)), "equally many"), (Call(X, 0, 1, 0), "step cannot be 0")],
)
Record(
    "nd._internal._slice_assign",
    assigned,
    [Call(X, values(1, 2, 4), (1, None), (2, None), (1, -2))],
    [(Call(X, values(5), 0, 1), "cannot broadcast")],
)
Record("nd._internal._slice_assign_scalar", assigned, [Call(X, 7, (0, 1), (1, 3))])
Record(
    "nd.slice_axis",
    lambda x, axis, begin, end: x.take(np.arange(x.shape[axis])[begin:end], axis),
    [Call(X, -1, 1, None), Call(X, 1, -3, -1), Call(X, 0, 1, 1)],
    [(Call(X, 0, 0, 3), "from -2 to 2"), (Call(X, 1, 2, 1), "in order")],
)
Record(
    "nd.slice_like",
    lambda x, like, axes=(0, 1, 2): x[tuple(slice(like.shape[at] if at in axes else None) for at in range(3))],
    [Call(X, COLUMN), Call(X, values(9, 2), axes=(1,))],
    [(Call(COLUMN, X), "at least as large"), (Call(X, values(2, 2)), "axes that both have")],
)


def split(x, how, axis, squeeze_axis=False):
    return [part.squeeze(axis) if squeeze_axis else part for part in np.split(x, how, axis)]


Record(
    "nd.SliceChannel",
    split,
    [Call(X, 2, -1), Call(X, 3, 1, squeeze_axis=True), Call(X, 1, 0)],
    [(Call(X, 2), "divisor of 3"), (Call(X, 0), "divisor of 3"), (Call(X, 2, 2, True), "size 1")],
)
Record("nd.split_v2", split, [Call(X, 2, 0, True), Call(X, (1, 1, 3), 2)], [(Call(X, (3, 1), 2), "ascending")])
Record(
    "nd.Concat",
    lambda *xs, dim=1: np.concatenate(xs, dim),
    [Call(X, values(2, 1, 4), values(2, 0, 4)), Call(X, X, dim=-1)],
    [(Call(X, COLUMN), "agree on every other axis"), (Call(X, num_args=2), "num_args is 2")],
)
Record("nd.concatenate", np.concatenate, [Call([X, values(1, 3, 4)])])
Record(
    "nd.stack",
    lambda *xs, axis=0: np.stack(xs, axis),
    [Call(X, X, axis=-1), Call(values(), values(seed=1))],
    [(Call(X, COLUMN), "must be equal")],
)
