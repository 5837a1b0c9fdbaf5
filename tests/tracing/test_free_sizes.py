"""One trace serves every size and number that passes its guards, and gives eager's answers."""

import copy
import dataclasses
import gc
import math
import types
import weakref

import numpy as onp
import pytest

import autodiff as mx
from autodiff import autograd, gluon, nd, np, npx
from autodiff.compiler import packings
from autodiff.gluon import nn, rnn
from tests.support import Apply, assert_close, compiled, values


def history(block):
    return list(block._trace_cache.history.traces)


def outcome(block, arguments, recorded):
    """Results, gradients and parameters, as NumPy's arrays and plain values."""
    arguments = [np.array(x, dtype=x.dtype) if isinstance(x, onp.ndarray) else x for x in arguments]
    leaves = [x for x in arguments if recorded and isinstance(x, np.ndarray) and x.dtype == "float32"]
    for x in leaves:
        x.attach_grad()
    mx.random.seed(5)
    with autograd.record() if recorded else autograd.pause():
        results = block(*arguments)
    results = list(results) if isinstance(results, list | tuple) else [results]
    if recorded:
        results[0].backward(np.array(values(*results[0].shape, seed=2)))
    parameters = block.collect_params().values()
    grads = [x.grad for x in leaves] + [x.grad() for x in parameters if recorded and x.grad_req != "null"]
    seen = [*results, *grads, *[x.data() for x in parameters], np.random.uniform(size=1)]
    return [x.asnumpy() if hasattr(x, "asnumpy") else x for x in seen]


def check(eager, calls, most_traces, recorded=False, **options):
    """Compare with a hybridized copy on each tuple of arguments, and give that."""
    eager = eager if isinstance(eager, gluon.Block) else Apply(eager)
    eager.initialize()
    outcome(eager, calls[0], False)
    hybrid = copy.deepcopy(eager)
    hybrid.hybridize(strict=True, **options)
    for arguments in calls:
        for ours, wanted in zip(outcome(hybrid, arguments, recorded), outcome(eager, arguments, recorded), strict=True):
            assert type(ours) is type(wanted)
            if isinstance(wanted, onp.ndarray):
                assert ours.dtype == wanted.dtype
                assert_close(ours, wanted, 1e-4)
            else:
                assert ours == wanted
    assert len(history(hybrid)) <= most_traces, [(x.free, x.fixed, x.not_free) for x in history(hybrid)]
    return hybrid


def shaped(*shapes):
    return [(values(*shape),) for shape in shapes]


def lengths(sizes, *before, after=()):
    return shaped(*[(*before, size, *after) for size in sizes])


class Attention(nn.HybridBlock):
    def __init__(self):
        super().__init__()
        self.qkv, self.norm = nn.Dense(48, flatten=False), nn.LayerNorm()
        self.places, self.drop = nn.Embedding(512, 16), nn.Dropout(0.2)

    def forward(self, x):
        batch, length, _ = x.shape
        x = x + self.places(np.arange(length))
        q, k, v = (part.reshape(batch, length, 2, -1).swapaxes(1, 2) for part in np.split(self.qkv(x), 3, 2))
        visible = np.arange(length)[:, None] >= np.arange(length)
        self.weights = npx.softmax(np.where(visible, q @ k.swapaxes(2, 3) / math.sqrt(q.shape[3]), -1e9))
        return self.norm(x + (self.drop(self.weights) @ v).swapaxes(1, 2).reshape(len(x), length, -1))


def test_500_lengths_of_a_transformer_block_need_few_traces():
    block = check(Attention(), lengths([1, 2, 3, 8, 16, 17, 64, 97, 512], 2, after=[16]), most_traces=5)
    for length in range(1, 501):
        signature = mx.tracing.trace_cache.signature_of((np.empty((2, length, 16)),), {})
        assert length == 1 or block._trace_cache.find(*signature)


def test_gradients_and_draws_at_changing_batches_and_lengths():
    shapes = [(3, 9, 16), (4, 10, 16), (5, 11, 16), (2, 33, 16), (9, 8, 16), (16, 16, 16), (70, 20, 16)]
    check(Attention(), shaped(*shapes), most_traces=4, recorded=True)


@pytest.mark.parametrize("recorded", [False, True])
def test_convolutions_over_changing_images(recorded):
    net = nn.HybridSequential()
    net.add(
        nn.Conv2D(8, 3, padding=1, use_bias=False),
        nn.BatchNorm(),
        nn.Conv2D(8, 3, 2, 1, activation="tanh"),
        nn.MaxPool2D(2),
    )
    net.add(
        nn.Conv2DTranspose(4, 2, 2), nn.AvgPool2D(3, 2, 1, count_include_pad=False), nn.GlobalAvgPool2D(), nn.Dense(3)
    )
    sides = [(20, 24), (25, 31), (32, 32), (33, 40), (26, 37), (47, 22), (64, 65)]
    check(net, shaped(*[(2, 3, *side) for side in sides]), most_traces=4, recorded=recorded)  # 3 with 8 lanes


@pytest.mark.parametrize("recorded", [False, True])
@pytest.mark.parametrize("make", [lambda: rnn.LSTM(5, bidirectional=True), lambda: rnn.GRU(4, 2, dropout=0.3)])
def test_recurrent_layers_over_changing_lengths(make, recorded):
    check(make(), lengths([4, 5, 9, 6, 30, 2], after=(3, 4)), most_traces=3, recorded=recorded)


class Stepper(nn.HybridBlock):
    """A loop in a loop, whose bodies draw, move statistics, check indexes and have a host step."""

    def __init__(self):
        super().__init__()
        self.norm, self.drop = nn.BatchNorm(in_channels=3), nn.Dropout(0.3)

    def forward(self, x):
        def inner(row, total):
            return row * total, total + np.sort(row)

        def outer(rows, state):
            scaled, total = npx.foreach(inner, self.drop(self.norm(rows)), state)
            return np.take(scaled, (total > 0).astype("int32"), 0), np.tanh(total)

        return npx.foreach(outer, x, np.ones(3))


@pytest.mark.parametrize("recorded", [False, True])
def test_foreach_over_changing_lengths(recorded):
    shapes = [(4, 5, 3), (5, 7, 3), (6, 4, 3), (9, 9, 3), (3, 8, 3)]
    check(Stepper(), shaped(*shapes), most_traces=3, recorded=recorded)


SHAPE_CODE = {
    "branch": (lambda x: x * 2 if x.shape[0] > 5 else x + 1, 5),
    "parity": (lambda x: x * 2 if len(x) % 2 else -x, 5),
    "window": (lambda x: x[max(len(x) - 4, 0) :] * 1, 6),
    "slices": (lambda x: np.concatenate([x[-3:], x[::2], x[::-1], x[1:-1]]), 7),
    "arithmetic": (lambda x: x / (len(x) + 1) ** 0.5 + x.size // 2 - 1.5 * x.shape[0], 4),
    "new arrays": (lambda x: np.ones((len(x), 2)) * np.full((len(x) + 1, 1, 1), len(x)), 4),
    "squeeze": (lambda x: x[1:].squeeze() * 1, 6),
    "sizes among results": (lambda x: (x + 1, x.shape, len(x) * 0.5), 4),
    "is an integer": (lambda x: x * isinstance(len(x), int), 4),
    # These need the number itself.
    "type": (lambda x: x * (type(len(x)) is int), 10),
    "table": (lambda x: x * {7: 3.0}.get(len(x), 1.0), 10),
    "text": (lambda x: x * len(f"{len(x)}"), 10),
    "range": (lambda x: sum([x[at] for at in range(len(x))], np.zeros(3)), 10),
    "NumPy": (lambda x: x * float(onp.sqrt(len(x))) + int(onp.prod(x.shape)), 10),
    "list": (lambda x: x * sum([1] * len(x)), 10),
}


@pytest.mark.parametrize("name", SHAPE_CODE)
def test_code_may_compute_with_shapes(name):
    function, most_traces = SHAPE_CODE[name]
    check(function, lengths([9, 10, 11, 7, 6, 4, 3, 2, 1, 0], after=[3]), most_traces)


def test_sizes_that_moved_together_may_part():
    calls = [(values(rows, 2), values(others, 2)) for rows, others in [(3, 3), (4, 4), (5, 5), (6, 7), (9, 8), (4, 4)]]
    check(lambda a, b: a @ b.T, calls, most_traces=3)


def test_a_size_that_is_refused_raises_eagers_error():
    table = np.ones((8, 2))
    block = compiled(lambda x, at: x + table[: len(x)] + x[at])
    for rows in (3, 4, 5):
        block(np.ones((rows, 2)), np.array([0]))
    with pytest.raises(mx.MXNetError, match=r"\(9, 2\) and \(8, 2\)"):
        block(np.ones((9, 2)), np.array([0]))
    with pytest.raises(IndexError, match="index 7 is out of range for an axis of size 6") as caught:
        block(np.ones((6, 2)), np.array([7]))
    assert "size 4" not in str(caught.value.__context__)


def test_second_derivatives_and_other_heads_at_a_new_size():
    block = compiled(lambda x: (x**3 * len(x), x * 2))
    for size in (2, 3, 4, 5):
        x = np.array(values(size))
        x.attach_grad()
        with autograd.record():
            (slope,) = autograd.grad(block(x)[0], [x], create_graph=True)
        slope.backward()
        assert_close(x.grad, 6 * size * values(size))
        with autograd.record():
            doubled = block(x)[1]
        doubled.backward()
        assert_close(x.grad, onp.full(size, 2.0))
    assert len(history(block)) == 2


def test_legacy_reshapes_are_free():
    block = compiled(lambda x: nd.reshape(x, (0, -3)).sum(axis=1))
    for shape in [(2, 3, 4), (3, 4, 4), (5, 6, 4), (7, 2, 4)]:
        assert_close(block(nd.array(values(*shape))), values(*shape).sum((1, 2)))
    assert len(history(block)) == 2


def test_declared_axes_are_free_at_once():
    axes = {"data": {0: "batch", 1: "time"}}
    check(lambda x: x.mean(1), shaped((3, 4), (5, 9), (2, 2)), most_traces=1, free_axes=axes)
    block = Apply(lambda x: x)
    with pytest.raises(TypeError, match="Write it as"):
        block.hybridize(free_axes=[0])
    block.hybridize(free_axes={"data": {2: "time"}})
    with pytest.raises(ValueError, match="fits none of the inputs"):
        block(np.ones((2, 2)))


def test_explain_says_what_is_free_and_what_fixes_a_size():
    block = compiled(lambda x: x * math.sqrt(x.shape[1]))
    for shape in [(2, 3), (4, 5)]:
        block(np.ones(shape))
    result = block.explain(np.ones((6, 5))).traces.rows[-1][2]
    assert result.startswith("compiled for any axis 0 of argument 0; test_free_sizes.py:")
    assert result.endswith("needs axis 1 of argument 0 as a plain number")


def test_a_position_and_a_temperature_among_the_arguments():
    def step(cache, x, position, heat):
        cache[position] = x / heat
        return cache[: position + 1].sum(0) + position

    calls = [(onp.ones((16, 3), "float32"), values(3), at, 0.9**at) for at in range(16)]
    check(step, calls, most_traces=3)
    block = compiled(step)
    for at in (3, 4):
        block(np.ones((16, 3)), np.ones(3), at, 1.0)
    with pytest.raises(IndexError, match="index 16 is out of range"):
        block(np.ones((16, 3)), np.ones(3), 16, 1.0)


@pytest.mark.parametrize("number", [0.0, -0.0, math.inf, math.nan, 1e300, 2, True])
def test_a_free_float_does_not_serve_what_is_no_ordinary_float(number):
    block = compiled(lambda x, scale: 1 / (x * scale))
    for scale in (0.5, 0.25, number):
        x = np.array([1, 2], "int32")
        onp.testing.assert_array_equal(block(x, scale).asnumpy(), (1 / (x * scale)).asnumpy(), strict=True)


def test_a_free_integer_that_does_not_fit_is_refused():
    block = compiled(lambda x, shift: x + shift)
    assert [block(np.ones(1, "int8"), shift).item() for shift in (1, 2, 3)] == [2, 3, 4]
    with pytest.raises(ValueError, match="300 does not fit in int8"):
        block(np.ones(1, "int8"), 300)


RATE = 1.0


@dataclasses.dataclass(slots=True)
class Slotted:
    rate: float = 1.0


class Annealed(nn.HybridBlock):
    def __init__(self):
        super().__init__()
        self.heat, self.config, self.slotted = 1.0, types.SimpleNamespace(options={"shift": 0}), Slotted()

    def forward(self, x):
        return x / self.heat * RATE * self.slotted.rate + self.config.options["shift"]


def test_numbers_in_python_state_become_free_and_stay_numbers(monkeypatch):
    block = Annealed()
    block.hybridize(strict=True)
    for step in range(1, 30):
        block.heat, block.config.options["shift"], block.slotted.rate = 0.9**step, step, step / 4
        monkeypatch.setitem(globals(), "RATE", step / 8)
        assert_close(block(np.ones(2)), onp.full(2, step / 8 * step / 4 / 0.9**step + step))
        state = [block.heat, block.config.options["shift"], block.slotted.rate, RATE]
        assert list(map(type, state)) == [float, int, float, float]
    assert len(history(block)) == 5
    assert "len" not in globals()


def test_a_size_that_forward_stores_stays_a_number():
    notes = {}

    def forward(x):
        notes["rows"] = x.shape[0]
        return x * 2

    block = compiled(forward)
    for rows in (2, 2, 2, 3, 3, 3, 4, 4, 4):
        block(np.ones(rows))
        assert (type(notes["rows"]), notes["rows"]) == (int, rows)


def test_shapes_that_keep_changing_and_cannot_be_free_are_traced_only_if_they_come_back():
    block = Apply(lambda x: x * math.sqrt(len(x)))
    block.hybridize()
    for size in range(1, 41):
        assert_close(block(np.ones(size)), onp.full(size, math.sqrt(size)))
    assert len(history(block)) == 13
    assert "keep changing" in str(block.explain(np.ones(40)))
    block(np.ones(40))
    assert len(history(block)) == 14


def wide_layer():
    layer = nn.Dense(512, in_units=512, use_bias=False)
    layer.initialize()
    return layer


@pytest.mark.cpu_only
def test_plans_and_eager_calls_share_one_packing_of_a_weight():
    before = packings.kept_bytes()
    layer = wide_layer()
    layer(np.ones((96, 512)))
    packed = packings.kept_bytes() - before
    layer.hybridize(strict=True)
    for rows in (96, 120, 50, 7):
        layer(np.ones((rows, 512)))
    assert packings.kept_bytes() - before == packed >= 512 * 512 * 4
    layer.weight.data()[...] = 2
    assert_close(layer(np.ones((30, 512))), onp.full((30, 512), 1024.0))


@pytest.mark.cpu_only
def test_packings_are_bounded_in_bytes_and_go_with_their_weights(monkeypatch):
    monkeypatch.setenv("AUTODIFF_PACKED_MB", "3")
    layers = [wide_layer() for _ in range(4)]
    x = values(96, 512)
    for layer in layers * 2:
        assert_close(layer(np.array(x)), x @ layer.weight.data().asnumpy().T)
        assert 0 < packings.kept_bytes() <= 3 << 20
    del layer, layers
    assert packings.kept_bytes() < 1 << 20


def test_the_type_of_a_free_size_or_number_is_that_of_its_value():
    def top(x, count):
        is_plain = type(count) is int and type(x.shape[0]) is int and isinstance(int, type)
        return x[:count] * 1 if is_plain and count > 0 else x * 1

    block = compiled(top)
    calls = [(5, 0), (6, -1), (7, 2), (8, 3)]
    assert [len(block(np.ones(size), count)) for size, count in calls] == [5, 6, 2, 3]


def test_a_size_that_is_stored_stays_a_plain_number():
    class Remembering(nn.HybridBlock):
        def forward(self, x):
            self.length = x.shape[0]
            return x * 2

    block = Remembering()
    block.hybridize(strict=True)
    for size in (3, 3, 4, 4, 5, 5):
        block(np.ones(size))
        assert (type(block.length), block.length) == (int, size)


def test_a_free_number_reaches_a_body_that_is_unrolled():
    settings = types.SimpleNamespace(scale=1.0)

    def scaled(block, row):
        block.last = row * 2
        return row * settings.scale

    class Looping(nn.HybridBlock):
        def forward(self, x):
            return npx.foreach(lambda row, states: (scaled(self, row), states), x, [])[0]

    block = Looping()
    block.hybridize(strict=True)
    for settings.scale in (1.0, 1.0, 1.0, 3.0, 3.0, 2.0, 5.0):
        assert block(np.ones((2, 1))).tolist() == [[settings.scale]] * 2


def test_an_assignment_that_happens_to_change_nothing_is_not_lost_when_its_number_is_free():
    settings = types.SimpleNamespace(scale=1.0)

    def scaled(x):
        y = x * settings.scale
        if len(x) > 1:
            settings.scale = 2.0
        return y

    block = compiled(scaled)
    for size, settings.scale in [(1, 1.0), (1, 3.0), (1, 4.0), (2, 2.0), (2, 2.0)]:
        block(np.ones(size))
    settings.scale = 7.0
    assert (block(np.ones(2)).tolist(), settings.scale) == ([7, 7], 2)


def test_a_block_with_a_free_trace_goes_when_it_is_dropped():
    block = nn.Dense(3, in_units=2)
    block.initialize()
    block.hybridize(strict=True)
    for size in (2, 3, 4):
        block(np.ones((size, 2)))
    references = [weakref.ref(block), weakref.ref(block.weight.data())]
    del block
    gc.collect()
    assert [reference() for reference in references] == [None, None]


@pytest.mark.cpu_only
def test_few_refilled_tables_are_kept_if_they_are_long(monkeypatch):
    monkeypatch.setattr("autodiff.tracing.generalizing._BOUND_BYTES", 1 << 21)
    layer = rnn.LSTM(2)
    layer.initialize()
    block = compiled(lambda x, scale: layer(x) * scale)
    for step in range(40):
        block(np.ones((200, 1, 2)), 1 / (step + 2))
    tables = [x.current_plan().forward_table for x in block._trace_cache.free.bound.values()]
    assert 0 < sum(table._words.nbytes for table in tables) <= 1 << 21
