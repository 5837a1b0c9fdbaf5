import numpy as np
from scipy import special, stats

from tests.operators.record import Call, Record
from tests.support import values

DATA = values(3, 4) * 3


def gelu(x, approximation="erf"):
    if approximation == "erf":
        return x * stats.norm.cdf(x)
    return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


Record("npx.gelu", gelu, [Call(DATA), Call(DATA, "tanh")], bad=[(Call(DATA, "cubic"), "'erf', 'tanh'")])
Record("npx.silu", lambda x: x * special.expit(x), [Call(DATA)])
Record("npx.softplus", lambda x: np.logaddexp(x, 0), [Call(DATA)])
Record(
    "npx.logsumexp",
    special.logsumexp,
    [Call(DATA), Call(DATA + 200, axis=-1), Call(values(2, 3, 4), axis=(0, 2), keepdims=True)],
    bad=[(Call(DATA, axis=2), "axis 2")],
)


def rms_norm(x, gamma, axis=-1, eps=1e-6):
    x = np.moveaxis(x, axis, -1)
    return np.moveaxis(x / np.sqrt((x**2).mean(-1, keepdims=True) + eps) * gamma, -1, axis)


Record(
    "npx.rms_norm",
    rms_norm,
    [Call(DATA, values(4)), Call(DATA, values(3), axis=0, eps=0.5)],
    bad=[(Call(DATA, values(3)), r"gamma has shape \(3,\)"), (Call(DATA, values(4), eps=-1), "eps")],
)


def attention(query, key, value, mask=True, bias=0, causal=False, scale=None, dropout=0):
    if query.ndim > 2:
        key, value = (np.repeat(x, query.shape[-3] // x.shape[-3], -3) for x in (key, value))
    scores = np.einsum("...qf,...kf->...qk", query, key) * (scale or query.shape[-1] ** -0.5) + bias
    queries, keys = scores.shape[-2:]
    seen = mask & np.tri(queries, keys, keys - queries if causal else keys, dtype=bool)
    return np.nan_to_num(special.softmax(np.where(seen, scores, -np.inf), -1)) @ value


QUERY, KEY, VALUE = values(2, 4, 3, 4), values(2, 2, 5, 4), values(2, 2, 5, 3)
SEEN = values(2, 1, 3, 5) > 0
SEEN[0, 0, 1] = False
Record(
    "npx.attention",
    attention,
    [
        Call(values(3, 4), values(5, 4), values(5, 2), dropout=0.5),
        Call(QUERY, KEY, VALUE, SEEN, causal=True),
        Call(QUERY[:, :2], KEY, VALUE, bias=values(2, 3, 5), scale=0.3),
    ],
    bad=[
        (Call(QUERY[:, :3], KEY, VALUE), "multiple of the key's"),
        (Call(QUERY[:1], KEY, VALUE), "the same batch"),
        (Call(QUERY, VALUE, VALUE), "same number of features"),
        (Call(QUERY, KEY, VALUE[:, :, :4]), "one value for each key"),
        (Call(QUERY, KEY, VALUE, np.ones((2, 5), bool)), r"mask has shape \(2, 5\)"),
        (Call(QUERY, KEY, VALUE, np.where(SEEN, 0, -np.inf)), "mask holds -inf.* as bias"),
        (Call(QUERY, KEY, VALUE, dropout=2), "dropout must be"),
    ],
)


def rope(x, positions=None, base=10000, frequencies=None, interleaved=False):
    half = x.shape[-1] // 2
    positions = np.arange(x.shape[-2]) if positions is None else positions
    turns = np.exp(1j * positions[..., None] * (frequencies or np.geomspace(1, 1 / base, half, endpoint=False)))
    if interleaved:
        return (np.ascontiguousarray(x).view(complex) * turns).view(float)
    turned = (x[..., :half] + 1j * x[..., half:]) * turns
    return np.concatenate([turned.real, turned.imag], -1)


Record(
    "npx.rope",
    rope,
    [
        Call(values(3, 6), base=100),
        Call(QUERY, np.array([[[0, 1, 2]], [[7, 8, 9]]]), frequencies=[0.5, 0.1], interleaved=True),
    ],
    bad=[
        (Call(values(3, 5)), "even features"),
        (Call(QUERY, np.arange(4)), r"positions has shape \(4,\)"),
        (Call(QUERY, frequencies=[1.0]), "need 2 frequencies"),
    ],
)
Record("npx.debug_print", lambda *items: items[-1], [Call("{text}", values(2), DATA)], [(Call("text"), "no array")])
