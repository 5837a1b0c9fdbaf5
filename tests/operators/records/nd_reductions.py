import numpy as np
from scipy import linalg

from tests.operators.record import Call, Record
from tests.support import values

X = values(2, 3, 4)
HOLES = np.where(X > 1, np.float32("nan"), X)
NO_AXIS = (Call(X, axis=3), "axis 3 is out of range")


def reduction(name, has_identity=True):
    def reference(x, axis=None, keepdims=False, exclude=False):
        axis = tuple(set(range(x.ndim)) - {axis}) if exclude else axis
        return getattr(np, name)(x, axis, keepdims=keepdims)

    nothing = Call(values(0, 2), 0 if has_identity else 1)
    samples = [Call(X), Call(X, (0, -1), True), Call(X, 1, exclude=True), Call(values()), nothing]
    Record(f"nd.{name}", reference, samples, [NO_AXIS])


for name in ("sum", "prod", "nansum", "nanprod"):
    reduction(name)
reduction("mean", has_identity=False)
for name in ("max", "min"):
    reduction(name, has_identity=False)
    Record(
        f"nd.arg{name}",
        lambda x, name=name, **how: getattr(np, f"arg{name}")(x, **how).astype(x.dtype),
        [Call(X), Call((X * 99).astype("int32"), axis=0), Call(X, axis=-2, keepdims=True)],
        [NO_AXIS, (Call(values(0)), "are empty")],
        derivatives=0,
    )
Record("nd.argmax_channel", lambda x: x.argmax(1) * 1.0, [Call(X)], [(Call(values(3)), "axis 1")], derivatives=0)
Record(
    "nd.norm",
    lambda x, ord=2, axis=None, keepdims=False: np.linalg.vector_norm(x, ord=ord, axis=axis, keepdims=keepdims),
    [Call(X), Call(X, 1, (0, 2), keepdims=True), Call(values(0, 2), axis=0)],
    [NO_AXIS, (Call(X, 3), "one of 1, 2")],
)
Record(
    "nd.moments",
    lambda x, axes=None, keepdims=False: [x.mean(axes, keepdims=keepdims), x.var(axes, keepdims=keepdims)],
    [Call(X), Call(X, (0, 2), True)],
)
Record("nd.cumsum", np.cumsum, [Call(X), Call(X, -2), Call(np.arange(4), dtype="int8"), Call(values(0))], [NO_AXIS])
Record(
    "nd.multi_sum_sq",
    lambda *xs, num_arrays, scale=1: np.array([np.square(x * scale).sum() for x in xs]),
    [Call(X, values(2), num_arrays=2, scale=3)],
    [(Call(X, num_arrays=2), "num_arrays is 2")],
    derivatives=0,
)
Record(
    "nd.multi_all_finite",
    lambda *xs, num_arrays: 1.0 * all(np.isfinite(x).all() for x in xs),
    [Call(X, values(0), num_arrays=2), Call(X, HOLES, num_arrays=2), Call(X * np.inf, num_arrays=1)],
    derivatives=0,
)


def dot(a, b, transpose_a=False, transpose_b=False):
    return np.tensordot(a, b, (0 if transpose_a else -1, -1 if transpose_b else 0))


Record(
    "nd.dot",
    dot,
    [
        Call(X, values(4, 5)),
        Call(X, values(5, 2), True, True),
        Call(values(3), values(3)),
        Call(values(2, 0), values(0, 3)),
    ],
    [(Call(X, X), "differ in size"), (Call(values(2), values(2), forward_stype="coo"), "stype must be")],
)
Record(
    "nd.batch_dot",
    lambda a, b, transpose_a=False, transpose_b=False: (a.mT if transpose_a else a) @ (b.mT if transpose_b else b),
    [Call(X, values(2, 4, 5)), Call(X, values(2, 5, 3), True, True)],
    [(Call(X, values(3, 4, 5)), "equal leading axes"), (Call(X, X), "inner sizes differ")],
)
Record(
    "nd.khatri_rao",
    lambda a, b, c: linalg.khatri_rao(linalg.khatri_rao(a, b), c),
    [Call(values(2, 3), values(4, 3), values(1, 3))],
    [(Call(values(2, 3), values(2, 1)), "equally many columns")],
)


def argsort(x, axis=-1, is_ascend=True):
    return np.argsort(x if is_ascend else -x, axis, kind="stable")


def topk(x, axis=-1, k=1, ret_typ="indices", is_ascend=False):
    order = argsort(x, axis, is_ascend)
    best = order.take(range(k or x.shape[axis]), axis)
    both = [np.take_along_axis(x, best, axis), best * 1.0]
    mask = (order.argsort(axis) < k).reshape(x.shape) * 1.0
    return {"value": both[0], "indices": both[1], "both": both, "mask": mask}[ret_typ]


TIES = np.array([[1, 3, 3, 1], [2, 2, 0, 2]], "int32")
Record(
    "nd.sort",
    lambda x, axis=-1, is_ascend=True: np.take_along_axis(x, argsort(x, axis, is_ascend), axis),
    [Call(X), Call(X, None, False), Call(values(2, 0))],
    [NO_AXIS],
)
Record("nd.argsort", lambda *how: argsort(*how) * 1.0, [Call(X, 0), Call(TIES, None, False)], [NO_AXIS], derivatives=0)
Record(
    "nd.topk",
    topk,
    [
        Call(TIES, k=2),
        Call(X, 1, 2, "both"),
        Call(X, 0, 0, "value", True),
        Call(X, None, 5, "mask"),
        Call(values(2, 32), k=2, ret_typ="both"),
    ],
    [(Call(X, k=5), "only 4 elements"), (Call(X, ret_typ="values"), "one of")],
)
Record(
    "nd.histogram",
    lambda *how: list(np.histogram(*how)),
    [
        Call(X, 3),
        Call(np.arange(6, dtype="float32"), 2, (1, 4)),
        Call(np.ones(3, "float32"), 2),
        Call(HOLES, np.array([-1, 0, 0.3, 2], "float32")),
    ],
    [
        (Call(X, 0), "1 or more"),
        (Call(X, values(1)), "two edges"),
        (Call(HOLES), "finite range"),
        (Call(X, [1, 0]), "ascending"),
    ],
    derivatives=0,
)
