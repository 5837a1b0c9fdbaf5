"""Steps of neural networks: the chains that the compiler fuses, and its loops."""

import math

from tests.fuzz.programs.array_steps import partner, transpose
from tests.fuzz.programs.builder import require

_GATES = {"lstm": 4, "gru": 3, "rnn_tanh": 1, "rnn_relu": 1}


def _with_rank(b, x, rank):
    """`x` with its leading axes merged, or with new ones."""
    if x.ndim == rank:
        return x
    shape = f"(-1, *{x}.shape[{x.ndim - rank + 1}:])" if x.ndim > rank else f"{(1,) * (rank - x.ndim)} + {x}.shape"
    return b.let(f"{x}.reshape({shape})", x)


def _linear(b, x, weight, bias=None):
    call = b.spell("npx.fully_connected", "nd.FullyConnected")
    return f"{call}({x}, {weight}, {bias}, num_hidden={weight}.shape[0], no_bias={bias is None}, flatten=False)"


def activate(b, x):
    kind = b.pick(["relu", "tanh", "sigmoid", "relu", "gelu", "leaky", "softrelu", "elu"])
    if kind in ("gelu", "leaky", "elu"):
        return b.let(f"{b.spell('npx.leaky_relu', 'nd.LeakyReLU')}({x}, act_type={kind!r})")
    return b.let(f"{b.spell('npx.activation', 'nd.Activation')}({x}, act_type={kind!r})")


def _finish(b, y, source):
    """What usually follows a product: an activation, and a residual or another operand."""
    y = activate(b, y) if y.real and b.chance(60) else y
    if y.shape == source.shape and b.chance(70):
        return b.let(f"{y} + {source}")
    return b.let(f"{y} {b.pick('+*')} {partner(b, y)}") if b.chance(20) else y


def dense(b, x):
    require(x.ndim)
    width = x.shape[-1]
    units = width if b.chance(40) else b.size()
    bias = b.weight((units,), x) if b.chance(70) else None
    if b.chance(60):
        return _finish(b, b.let(_linear(b, x, b.weight((units, width), x, width), bias)), x)
    y = b.let(f"{b.spell('np', 'nd')}.dot({x}, {b.weight((width, units), x, width)})")
    return _finish(b, b.let(f"{y} + {bias}") if bias else y, x)


def _batch_dot(b, x, y, flip_x=False, flip_y=False):
    if b.legacy:
        name = "dot" if x.ndim == 2 else "batch_dot"
        return b.let(f"nd.{name}({x}, {y}, transpose_a={flip_x}, transpose_b={flip_y})")
    return b.let(f"{x}{'.swapaxes(-1, -2)' * flip_x} @ {y}{'.swapaxes(-1, -2)' * flip_y}")


def product(b, x):
    x = _with_rank(b, x, max(x.ndim, 2))
    flip_x, flip_y = b.chance(35), b.chance(40)
    if b.chance(20):
        y = _batch_dot(b, x, x, flip_x, not flip_x)
    else:
        inner, outer = x.shape[-2 if flip_x else -1], b.size()
        batch = [1 if not b.legacy and b.chance(20) else size for size in x.shape[:-2]]
        y = _batch_dot(b, x, b.weight(batch + [inner, outer][:: -1 if flip_y else 1], x, inner), flip_x, flip_y)
    return _finish(b, transpose(b, y) if b.chance(30) else y, x)


def einsum(b, x):
    require(x.ndim and not b.legacy)
    sizes = dict(zip("abcdefgh", x.shape, strict=False))
    own, shared = "".join(sizes), [label for label in sizes if b.chance(50)]
    summed = [label for label in shared if not b.chance(30)]
    sizes["z"] = b.size()
    other = [*shared, *"z" * b.chance(75)][:: b.pick([1, -1])]
    result = [label for label in dict.fromkeys([*own, *other]) if label not in summed][:: b.pick([1, -1])]
    require(math.prod(sizes[label] for label in result) <= b.most_elements)
    y = b.weight([sizes[label] for label in other], x, math.prod(sizes[label] for label in summed))
    return b.let(f"np.einsum('{own},{''.join(other)}->{''.join(result)}', {x}, {y})")


def softmax(b, x):
    axis = b.axis(x) if b.chance(40) else -1
    if not b.legacy and b.chance(20):
        return b.let(f"npx.masked_softmax({x}, {b.input(x.shape, 'bool')}, axis={axis})")
    return b.let(f"{b.spell('npx', 'nd')}.{b.pick(['softmax', 'softmax', 'log_softmax'])}({x}, axis={axis})")


def attention(b, x):
    require(x.real)
    x = _with_rank(b, x, 3)
    heads, width = b.pick([1, 2, 3]), b.pick([4, 1, 3, 8, 16, 17])

    def project():
        wide = b.let(_linear(b, x, b.weight((heads * width, x.shape[2]), x, x.shape[2])))
        return b.let(f"{wide}.reshape((*{x}.shape[:2], {heads}, -1)).transpose((0, 2, 1, 3))")

    query = project()
    key, value = (project(), project()) if b.chance(50) else (query, query)
    scores = b.let(f"{_batch_dot(b, query, key, flip_y=True)} * 0.25")
    scores = b.let(f"{scores} + {partner(b, scores)}") if b.chance(25) else scores
    mixed = _batch_dot(b, softmax(b, scores), value)
    return b.let(f"{mixed}.transpose((0, 2, 1, 3)).reshape((*{x}.shape[:2], -1))")


def normalize(b, x):
    require(x.real and x.ndim)
    axis = b.axis(x) if b.chance(40) else x.ndim - 1
    gain, shift = (b.weight((x.shape[axis],), x) for _ in range(2))
    return b.let(f"{b.spell('npx.layer_norm', 'nd.LayerNorm')}({x}, {gain}, {shift}, axis={axis})")


def batch_norm(b, x):
    require(x.real and x.ndim > 1)
    gain, shift = (b.weight(x.shape[1:2], x) for _ in range(2))
    mean, variance = (b.input(x.shape[1:2], x.dtype, "positive", captured=True, grad=False) for _ in range(2))
    call = b.spell("npx.batch_norm", "nd.BatchNorm")
    return b.let(f"{call}({x}, {gain}, {shift}, {mean}, {variance}, fix_gamma=False)")


def dropout(b, x):
    return b.let(f"{b.spell('npx.dropout', 'nd.Dropout')}({x}, p=0.25)", x)


def embed(b, x):
    table = _with_rank(b, x, 2)
    call, words = b.spell("npx.embedding", "nd.Embedding"), b.indexes(b.shape(b.between(1, 2)), table.shape[0])
    return b.let(f"{call}({words}, {table}, *{table}.shape, dtype={x.dtype!r})")


def window(b, rank):
    """A kernel, a stride and padding."""
    if not b.chance(60):
        return (3,) * rank, (1,) * rank, (1,) * rank
    return [tuple(b.pick(sizes) for _ in range(rank)) for sizes in ([1, 2, 3, 3, 5], [1, 1, 2, 3], [0, 1, 1, 2])]


def convolve(b, x):
    require(x.real and x.ndim)
    x = _with_rank(b, x, x.ndim if 3 <= x.ndim <= 5 else 4)
    channels, (kernel, stride, pad) = x.shape[1], window(b, x.ndim - 2)
    groups = b.pick([1, 1, 1, channels or 1, 2])
    filters = channels if b.chance(35) else groups * b.pick([2, 1, 3, 8, 16, 17, 32])
    require(x.size * filters <= 4 * b.most_elements * channels)
    if b.chance(20):
        call, shape = b.spell("npx.deconvolution", "nd.Deconvolution"), (channels, filters // groups, *kernel)
    else:
        call, shape = b.spell("npx.convolution", "nd.Convolution"), (filters, channels // groups, *kernel)
    weight = b.weight(shape, x, channels // groups * math.prod(kernel))
    bias = b.weight((filters,), x) if b.chance(60) else None
    y = b.let(
        f"{call}({x}, {weight}, {bias}, kernel={kernel}, stride={stride}, pad={pad}, no_bias={bias is None}, "
        f"dilate={(1 + b.chance(15),) * len(kernel)}, num_filter={filters}, num_group={groups})"
    )
    return _finish(b, batch_norm(b, y) if b.chance(20) else y, x)


def pool(b, x):
    x = _with_rank(b, x, x.ndim if 3 <= x.ndim <= 5 else 4)
    kernel, stride, pad = window(b, x.ndim - 2)
    return b.let(
        f"{b.spell('npx.pooling', 'nd.Pooling')}({x}, kernel={kernel}, stride={stride}, pad={pad}, "
        f"pool_type={b.pick(['max', 'avg', 'max', 'sum'])!r}, global_pool={b.chance(15)}, "
        f"pooling_convention={b.pick(['valid', 'valid', 'full'])!r})"
    )


def _sequence(b, x):
    """`x` as a few steps of batches of features."""
    require(x.real)
    x = _with_rank(b, x, 3)
    return b.let(f"{x}[:{b.between(2, 7)}]", x) if x.shape[0] > 7 else x


def recur(b, x):
    x, mode = _sequence(b, x), b.pick(["rnn_tanh", "lstm", "gru", "lstm", "rnn_relu"])
    units, layers, sides = min(b.size(), 96), 1 + b.chance(15), 1 + b.chance(20)
    widths = [x.shape[2], units * sides][:layers]
    weights = b.weight((sum(sides * _GATES[mode] * units * (width + units + 2) for width in widths),), x, 2 * units)
    states = [b.input((layers * sides, x.shape[1], units), x.dtype).name for _ in range(1 + (mode == "lstm"))]
    b.run(
        f"results = {b.spell('npx.rnn', 'nd.RNN')}({x}, {weights}, {', '.join(states)}, mode={mode!r}, "
        f"state_size={states[0]}.shape[2], num_layers={layers}, bidirectional={sides == 2}, state_outputs=True)"
    )
    return _some_results(b, 1 + len(states))


def _some_results(b, count):
    """Unread results matter, since the compiler prunes them from the loop."""
    return [b.let(f"results[{b.between(0, count - 1) if b.chance(50) else 0}]") for _ in range(b.between(1, 2))][-1]


def loop(b, x):
    x, space = _sequence(b, x), b.spell("np", "nd")
    width = x.shape[2]
    weight, other = b.weight((width, width), x, width), partner(b, b.let(f"{x}[0]", x))
    mixed = b.pick([_linear(b, "h", weight), f"{space}.dot(h, {weight})", f"{space}.dot(item * h, {weight}.T)", "h"])
    updates = ["{0}.tanh({1} + item)", "{0}.tanh({1}) * item + c * {2}", "{1} * 0.5 + {0}.sin({2}) * item"]
    b.run(
        "def step(item, states):",
        "    h, c = states",
        f"    new = {b.pick(updates).format(space, mixed, other)}",
        f"    carried = {b.pick(['c + new', 'h', 'c', 'item', 'c * 0.5 + new.mean(axis=0, keepdims=True)'])}",
        f"    return [new, {b.pick(['h * c', 'new.sum(axis=1)', 'h', 'new.T', 'item'])}], [new, carried]",
    )
    start = f"[{b.input(x.shape[1:], x.dtype)}, {space}.ones_like({x}[0])]"
    b.run(f"results = sum({b.spell('npx', 'nd.contrib')}.foreach(step, {x}, {start}), [])")
    b.run("results[3] = results[3].copy()")  # it may be a piece of an input
    return _some_results(b, 4)
