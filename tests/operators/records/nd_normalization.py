import numpy as np
from scipy import ndimage, special

from tests.operators.record import Call, Record
from tests.support import positive, values

DATA, GAMMA, BETA = values(3, 4, 5), values(4, seed=1), values(4, seed=2)
STATISTICS = (GAMMA, BETA, values(4, seed=3), positive(4))


def standardized(x, axes, eps):
    mean, deviation = x.mean(axes, keepdims=True), np.sqrt(x.var(axes, keepdims=True) + eps)
    return (x - mean) / deviation, mean, deviation


def batch_norm(x, gamma, beta, mean, var, eps=1e-3, fix_gamma=True, use_global_stats=False, axis=1, **options):
    x = np.moveaxis(x, axis, -1)
    if x.size and not use_global_stats:
        mean, var = x.reshape(-1, 4).mean(0), x.reshape(-1, 4).var(0)
    y = np.moveaxis((x - mean) / np.sqrt(var + eps) * (1 if fix_gamma else gamma) + beta, -1, axis)
    return [y, mean, (var + eps) ** -0.5] if options.get("output_mean_var") else y


Record(
    "nd.BatchNorm",
    batch_norm,
    [
        Call(DATA, *STATISTICS, fix_gamma=False, output_mean_var=True),
        Call(values(5, 3, 4), *STATISTICS, axis=-1, eps=0.1),
        Call(DATA, *STATISTICS, fix_gamma=False, use_global_stats=True),
        Call(values(0, 4), *STATISTICS),
    ],
    bad=[
        (Call(DATA, *STATISTICS, axis=2), r"gamma has shape \(4,\)"),
        (Call(DATA, *STATISTICS, axis=3), "axis 3"),
        (Call(DATA, *STATISTICS, min_calib_range=0), "int8 form"),
    ],
    training=True,
)
Record(
    "nd.contrib.SyncBatchNorm",
    lambda x, *inputs, **options: [*batch_norm(x, *inputs, **options)[:2], x.var((0, 2))],
    [Call(DATA, *STATISTICS, fix_gamma=False, output_mean_var=True, key="layer")],
    bad=[(Call(DATA, *STATISTICS, ndev=2), "ndev=1")],
    training=True,
)
Record(
    "nd.contrib.BatchNormWithReLU",
    lambda *inputs: np.maximum(batch_norm(*inputs), 0),
    [Call(DATA, *STATISTICS)],
    training=True,
)


def layer_norm(x, gamma, beta, axis=-1, output_mean_var=False):
    y, *statistics = standardized(x, axis, 1e-5)
    y = np.moveaxis(np.moveaxis(y, axis, -1) * gamma + beta, -1, axis)
    return [y, *statistics] if output_mean_var else y


Record(
    "nd.LayerNorm",
    layer_norm,
    [
        Call(values(3, 4), GAMMA, BETA),
        Call(DATA, GAMMA, BETA, axis=1, output_mean_var=True),
        Call(values(0, 4), GAMMA, BETA),
    ],
    bad=[(Call(DATA, GAMMA, BETA), r"needs \(5,\)")],
)


def group_norm(x, gamma, beta, num_groups, output_mean_var=False):
    y, mean, deviation = standardized(x.reshape(len(x), num_groups, -1), 2, 1e-5)
    gamma, beta = (np.repeat(weight, 4 // len(weight))[:, None] for weight in (gamma, beta))
    return [y.reshape(x.shape) * gamma + beta, *[mean[..., 0], deviation[..., 0]] * output_mean_var]


Record(
    "nd.GroupNorm",
    group_norm,
    [Call(DATA, GAMMA, BETA, num_groups=2), Call(DATA, GAMMA[:2], BETA[:2], num_groups=2, output_mean_var=True)],
    bad=[
        (Call(DATA, GAMMA, BETA, num_groups=0), "cannot form 0 groups"),
        (Call(DATA, GAMMA, BETA, num_groups=3), "cannot form 3 groups"),
        (Call(DATA, GAMMA[:3], BETA[:3], num_groups=2), "2 groups or of the 4 channels"),
    ],
)
Record(
    "nd.InstanceNorm",
    lambda x, gamma, beta: standardized(x, 2, 1e-3)[0] * gamma[:, None] + beta[:, None],
    [Call(DATA, GAMMA, BETA)],
    bad=[(Call(values(3, 4), GAMMA, BETA), "too few axes")],
)
NORMED_AXES = {"instance": (1, 2), "channel": 1, "spatial": 2}
Record(
    "nd.L2Normalization",
    lambda x, mode: x / np.linalg.norm(x, axis=NORMED_AXES[mode], keepdims=True),
    [Call(DATA, mode=mode) for mode in NORMED_AXES],
    bad=[(Call(values(3, 4), mode="spatial"), "too few axes")],
)
Record(
    "nd.LRN",
    lambda x, alpha, nsize: x * (2 + alpha * ndimage.uniform_filter1d(x * x, nsize, 1, mode="constant")) ** -0.75,
    [Call(values(2, 5, 2, 2), alpha=0.7, nsize=3)],
    bad=[(Call(DATA, nsize=2), "odd")],
)
Record(
    "nd.moments",
    lambda x, axes=None, keepdims=False: [x.mean(axes, keepdims=keepdims), x.var(axes, keepdims=keepdims)],
    [Call(DATA), Call(DATA, axes=(0, -1), keepdims=True)],
)


def softmax(x, length=None, axis=-1, temperature=1, mask=True, **options):
    if length is not None:
        mask = np.moveaxis(np.arange(x.shape[axis]) < length[..., None], -1, axis)
    powers = np.exp(x / temperature) * mask
    return powers / np.maximum(powers.sum(axis, keepdims=True), 1e-300)


LENGTHS, MASK = np.array([3, 0, 9], "int32"), np.array([[True, False, True, True], [False] * 4, [True] * 4])
Record(
    "nd.softmax",
    softmax,
    [
        Call(DATA, axis=1, temperature=0.5),
        Call(values(4, 3), LENGTHS, axis=0, use_length=True),
        Call(values(3, 4), dtype="float64"),
        Call(values(2, 0)),
    ],
    bad=[
        (Call(values(3, 4), LENGTHS.astype("float32"), use_length=True), r"integers.*astype\('int32'\)"),
        (Call(values(4, 4), LENGTHS, use_length=True), r"needs \(4,\)"),
        (Call(values(3, 4), -LENGTHS, use_length=True), "holds -3"),
        (Call(values(3, 4), LENGTHS), "use_length=True"),
        (Call(DATA, temperature=0), "temperature"),
        (Call(DATA, dtype="int32"), "dtype must be"),
    ],
)
Record("nd.log_softmax", lambda x, **how: np.log(softmax(x, **how)), [Call(DATA), Call(DATA, axis=0, temperature=2)])
Record("nd.softmin", lambda x, axis: softmax(-x, axis=axis), [Call(DATA, axis=1)])
Record(
    "npx.masked_softmax",
    lambda x, mask, **how: softmax(x, mask=mask, **how),
    [Call(values(2, 3, 4), MASK, temperature=2), Call(values(2, 3, 4), MASK[None])],
    bad=[(Call(DATA, MASK), "cannot broadcast")],
)
Record(
    "npx.masked_log_softmax",
    lambda x, mask: np.log(softmax(x, mask=mask)),
    [Call(values(3, 4), MASK)],
    derivatives=0,  # differences of -inf say nothing; the field reports check this gradient
)
Record(
    "nd.SoftmaxActivation",
    lambda x, mode: special.softmax(x, NORMED_AXES[mode]),
    [Call(DATA, mode="instance"), Call(DATA, mode="channel")],
)
Record(
    "nd.softmax_cross_entropy",
    lambda x, label: -special.log_softmax(x, 1)[range(len(x)), label].sum(),
    [Call(values(3, 4), np.array([1, 3, 0]))],
    bad=[(Call(values(3, 4), np.array([1, 4, 0])), "index 4"), (Call(values(3, 4), np.array([1])), "one for each")],
)

# The gradients of output layers are not those of their results: tests/ndarray/test_output_layers.py checks them.
Record(
    "nd.SoftmaxOutput",
    lambda x, label, axes=(1, 2), multi_output=False, preserve_shape=False: special.softmax(
        x, 1 if multi_output else 2 if preserve_shape else axes
    ),
    [Call(DATA, np.zeros(3)), Call(DATA, np.zeros((3, 5)), multi_output=True), Call(DATA, DATA, preserve_shape=True)],
    bad=[(Call(DATA, np.zeros(4)), r"needs \(3,\)"), (Call(values(3), np.zeros(3)), "one for the classes")],
    derivatives=0,
    dtype="float32",
)
for name, prediction in {"Linear": np.copy, "MAE": np.copy, "Logistic": special.expit}.items():
    Record(
        f"nd.{name}RegressionOutput",
        lambda x, label, prediction=prediction: prediction(x),
        [Call(values(3, 1), values(3))],
        bad=[(Call(values(3, 2), values(3)), "a target for each element")],
        derivatives=0,
    )
Record("nd.SVMOutput", lambda x, label: x, [Call(values(3, 4), np.arange(3))], derivatives=0)
for name in ("MakeLoss", "make_loss", "BlockGrad"):
    Record(f"nd.{name}", np.copy, [Call(DATA), Call(values(3)), Call(values(0))], derivatives=0)
