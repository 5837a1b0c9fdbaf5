"""A hybridized block follows the Python state that it reads. `tests/fuzz/state` tries the kinds of state at random."""

import cProfile
import dataclasses
import enum
import functools
import gc
import itertools
import os
import profile
import random
import sys
import threading
import time
import types
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as onp
import pytest

import autodiff as mx
from autodiff import autograd, gluon, nd, np, npx
from autodiff.gluon import nn
from tests.support import Apply, assert_close, compiled, values, variable


def block_of(forward, strict=True, **attributes):
    block = type("Model", (nn.HybridBlock,), {"forward": forward})()
    for name, value in attributes.items():
        setattr(block, name, value)
    block.initialize(mx.init.One())
    block.hybridize(strict=strict)
    return block


def traces(block):
    return len(block._trace_cache.history.traces)


def test_a_change_traces_again_and_going_back_does_not():
    settings = types.SimpleNamespace(scale=1, unread=0)
    block = compiled(lambda x: x * settings.scale)
    for settings.scale, settings.unread in zip([1, 2, 1, 2, 1.0], itertools.count()):
        assert block(np.ones(1, "int32")).item() == settings.scale
    assert (traces(block), block(np.ones(1, "int32")).dtype.kind) == (3, "f")
    settings.scale = 5
    assert "settings.scale has changed, which test_guards.py" in str(block.explain(np.ones(1, "int32")).traces)


def test_the_environment_and_a_module_imported_in_forward_are_state(monkeypatch):
    def forward(self, x):
        import string

        return x * int(os.environ.get("A_SCALE", "1")) * len(string.digits)

    block = block_of(forward)
    found = [block(np.ones(1)).item()]
    monkeypatch.setenv("A_SCALE", "2")
    found.append(block(np.ones(1)).item())
    monkeypatch.setattr("string.digits", "0")
    assert [*found, block(np.ones(1)).item()] == [10, 20, 2]


def test_a_patched_function_of_ours_is_state(monkeypatch):
    block = block_of(lambda self, x: mx.npx.relu(x))
    found = [block(-np.ones(1)).item()]
    with monkeypatch.context() as patch:
        patch.setattr(npx, "relu", np.abs)
        found.append(block(-np.ones(1)).item())
    assert [*found, block(-np.ones(1)).item()] == [0, 1, 0]


def test_what_was_put_on_our_classes_is_state(monkeypatch):
    monkeypatch.setattr(nn.HybridBlock, "temperature", 1, raising=False)
    monkeypatch.setattr(nn.Identity, "forward", lambda self, x: x + 1)
    block = block_of(lambda self, x: self.inner(x) * self.temperature, inner=nn.Identity())
    found = [block(np.ones(1)).item()]
    nn.HybridBlock.temperature = 3
    found.append(block(np.ones(1)).item())
    nn.Identity.forward = lambda self, x: x + 2
    assert [*found, block(np.ones(1)).item()] == [2, 6, 9]


def test_a_parameters_settings_and_a_trainers_rate_are_state():
    block = block_of(lambda self, x: x * (self.w.grad_req == "null"), w=gluon.Parameter("w", shape=1))
    block(np.ones(1))
    block.w.grad_req = "null"
    assert block(np.ones(1)).item() == 1
    optimizer = mx.optimizer.SGD(learning_rate=1)
    block = compiled(lambda x: x * optimizer.learning_rate)
    block(np.ones(1))
    optimizer.set_learning_rate(3)
    assert block(np.ones(1)).item() == 3


@pytest.mark.parametrize("layer", [gluon.rnn.LSTM, nn.Dense, lambda size: nn.Conv1D(size, 1)])
def test_our_own_layers_need_no_guards_but_on_their_classes(layer):
    net = nn.HybridSequential(layer(2), nn.BatchNorm(), nn.Dropout(0.1), nn.PReLU())
    net.initialize()
    net.hybridize(strict=True)
    for _ in range(3):
        net(np.ones((1, 1, 4)))
    assert len(net._trace_cache.latest.guards) == len({type(block) for _, block in net.named_blocks()})


@pytest.mark.parametrize("name", ["forward", "__call__"])
@pytest.mark.parametrize("kind", [nn.Activation, type("Mine", (nn.Activation,), {})])
def test_a_method_of_one_of_our_layers_may_be_patched(kind, name, monkeypatch):
    net = nn.HybridSequential(kind("relu"))
    net.hybridize(strict=True)
    assert net(np.ones(1)).item() == 1
    with monkeypatch.context() as patch:
        patch.setattr(nn.Activation, name, lambda self, x: x * 3)
        assert net(np.ones(1)).item() == 3
    assert net(np.ones(1)).item() == 1


def test_guards_keep_nothing_alive():
    class Settings:
        pass

    holder = {"settings": Settings(), "array": np.ones(2), "numbers": onp.ones(2, "float32"), "function": lambda: 1}
    holder["settings"].rows = [Settings()]
    block = compiled(
        lambda x: x * holder["array"] * holder["numbers"] * len(holder["settings"].rows) * holder["function"]()
    )
    block(np.ones(2))
    references = [*map(weakref.ref, [*holder.values(), holder["settings"].rows[0]])]
    holder.clear()
    gc.collect()
    assert [reference() for reference in references] == [None] * 5


def test_state_that_changes_at_every_call_stops_being_traced():
    block = block_of(lambda self, x: x * len(self.word), strict=False, word="")
    with pytest.warns(mx.HybridizeWarning, match="traced again too often") as caught:
        for length in range(60):
            block.word += "a"
            assert block(np.ones(1)).item() == length + 1
    assert (len(caught), traces(block)) == (1, 13)
    assert "sets the attribute 'word'" in str(block.explain(np.ones(1)))
    for _ in range(2100):
        block(np.ones(1))
    assert block._trace_cache.traces


UNGUARDED = {
    "calls time.perf_counter": lambda x: x * time.perf_counter(),
    "calls print": lambda x: print(end="") or x,
    "open": lambda x: x * len(open(__file__).read(1)),  # noqa: SIM115
    "random generator": lambda x: x * onp.random.default_rng().random(),
    "too many items": lambda x, table=dict.fromkeys(range(10**5)): x * len(table),  # noqa: B008
}


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize("reason", UNGUARDED)
def test_what_cannot_be_guarded_runs_eagerly_and_its_line_is_named(reason):
    block = Apply(UNGUARDED[reason])
    block.hybridize()
    with pytest.warns(mx.HybridizeWarning, match=reason):
        block(np.ones(1))
    assert not block._trace_cache.traces


def test_work_that_is_handed_to_a_thread_follows_the_weights():
    def forward(self, x):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(lambda: x * self.w.data()).result()

    block = block_of(forward, strict=False, w=gluon.Parameter("w", shape=1))
    with pytest.warns(mx.HybridizeWarning, match="another thread"):
        block(np.ones(1))
    block.w.set_data(np.array([3]))
    assert block(np.ones(1)).item() == 3


def test_what_another_thread_does_meanwhile_does_not_count():
    stop = threading.Event()

    def busy():
        while not stop.wait(1e-4):
            onp.random.rand(), random.random(), np.ones(1) + 1

    thread = threading.Thread(target=busy)
    thread.start()
    try:
        block = compiled(lambda x: sum(x * step for step in range(100)))
        assert [block(np.ones(size))[0].item() for size in range(1, 5)] == [4950] * 4
    finally:
        stop.set()
        thread.join()


@pytest.mark.parametrize("tool", ["debugger", "profile", "cProfile"])
def test_other_tools_go_on_watching(tool):
    scale = 1
    block, seen = compiled(lambda x: x * scale), []

    def after():
        pass

    def work():
        block(np.ones(1))
        after()

    if tool == "debugger":
        before = sys.gettrace()
        sys.settrace(lambda frame, *_: seen.append(frame.f_code.co_name))
        try:
            work()
        finally:
            sys.settrace(before)
    else:
        profiler = (profile if tool == "profile" else cProfile).Profile()
        profiler.runcall(work)
        profiler.create_stats()
        seen = [name for _, _, name in profiler.stats]
    scale = 2
    assert "after" in seen and (block(np.ones(1)).item(), traces(block)) == (2, 2)


def test_a_call_at_a_debuggers_prompt_leaves_no_unguarded_trace():
    scale = 1
    block, before = compiled(lambda x: x * scale), sys.gettrace()

    def prompt(*_):
        sys.settrace(before)
        block(np.ones(1))

    sys.settrace(prompt)
    (lambda: None)()
    scale = 2
    assert block(np.ones(1)).item() == 2


def test_a_forward_that_wraps_hybrid_forward_runs_each_time_round_compiled_code():
    sizes = []

    class Logged(nn.Dense):
        def forward(self, x):
            sizes.append(len(x))
            return super().forward(x)

    net = Logged(1)
    net.initialize(mx.init.One())
    net.hybridize(strict=True)
    with warnings.catch_warnings(action="error"):
        assert [net(nd.ones((4, 3)))[0].item() for _ in range(4)] == [3] * 4
    assert sizes == [4] * 4 and net._trace_cache.inner.traces


def test_an_attribute_that_is_set_on_every_call_is_set_by_a_replay():
    def forward(self, x):
        self.last = types.SimpleNamespace(rows=[x * 2], count=2)
        return x + 1

    block = block_of(forward)
    for number in range(5):
        x = variable(onp.full(1, number, "float32"))
        with autograd.record():
            block(x)
        block.last.rows[0].backward()
        assert (block.last.rows[0].item(), x.grad.item()) == (2 * number, 2)
    assert traces(block) == 2


def test_a_state_that_is_carried_in_an_attribute_is_never_stale():
    def forward(self, x):
        self.total = self.total + x
        return self.total * 1

    block = block_of(forward, strict=False, total=np.zeros(1))
    with pytest.warns(mx.HybridizeWarning, match="sets the attribute 'total'"):
        assert [block(np.ones(1)).item() for _ in range(5)] == [1, 2, 3, 4, 5]


@pytest.mark.filterwarnings("ignore::autodiff.HybridizeWarning")
def test_a_stored_result_may_be_returned_or_shifted_later():
    def forward(self, x):
        before = self.earlier
        self.earlier, self.latest = self.latest, x * 2
        return before

    block = block_of(forward, strict=False, earlier=np.zeros(1), latest=np.zeros(1))
    assert [block(np.full(1, n)).item() for n in range(1, 8)] == [0, 0, 2, 4, 6, 8, 10]


def test_a_stored_size_and_a_result_that_is_fed_back_compile():
    def forward(self, x):
        self.size, self.last = len(x), x * 2
        return self.last

    block = block_of(forward)
    for size in (4, 4, 4, 3) * 3:
        assert (block(np.ones(size)).sum().item(), block.size) == (2 * size, size)
    assert block(block(block(np.ones(3)))).tolist() == [8] * 3


def test_a_store_reaches_the_other_traces_of_a_layer():
    def forward(self, x, slope):
        self.layer._alpha = slope
        return self.layer(x)

    block, x = block_of(forward, layer=nn.LeakyReLU(0.1)), -np.ones(1)
    for slope in (0.5, 0.5, 0.5, 0.25):
        assert block(x, slope).item() == block.layer(x).item() == -slope


def test_a_body_may_give_the_block_a_new_attribute():
    def forward(self, x):
        def body(row, states):
            self.count = getattr(self, "count", 0) + 1
            return row * self.count, states

        return npx.foreach(body, x, [])[0]

    assert block_of(forward)(np.ones((3, 1))).ravel().tolist() == [1, 2, 3]


def hidden_places():
    class Kind(enum.Enum):
        ONLY = types.SimpleNamespace(scale=1)

    def switch():
        return getattr(switch, "scale", 1)

    parameter, settings = gluon.Parameter("w"), types.SimpleNamespace(scale=1)
    cached = functools.lru_cache(lambda: types.SimpleNamespace(scale=1))
    unbounded = functools.cache(lambda: [1])
    dispatched = functools.singledispatch(lambda _: 1)
    return [
        (lambda: Kind.ONLY.value.scale, lambda: setattr(Kind.ONLY.value, "scale", 2)),
        (switch, lambda: setattr(switch, "scale", 2)),
        (lambda: getattr(parameter, "scale", 1), lambda: setattr(parameter, "scale", 2)),
        (lambda: cached().scale, lambda: setattr(cached(), "scale", 2)),
        (lambda: len(unbounded()), lambda: unbounded().append(1)),
        (lambda: dispatched(0), lambda: dispatched.register(int, lambda _: 2)),
        (lambda: int("{0.scale}".format(settings)), lambda: setattr(settings, "scale", 2)),  # noqa: UP030, UP032
    ]


@pytest.mark.parametrize("number", range(7))
def test_state_in_less_usual_places(number):
    read, change = hidden_places()[number]
    block = compiled(lambda x: x * read())
    assert [block(np.ones(1)).item() for _ in range(3)] == [1, 1, 1]
    change()
    assert block(np.ones(1)).item() == 2


def test_forward_can_tell_that_an_argument_is_its_own_array():
    block = block_of(lambda self, x: x * (2 if x is self.start else 1), start=np.ones(1))
    assert [block(x).item() for x in (block.start, np.ones(1), block.start, np.ones(1))] == [2, 1, 2, 1]


def test_dataclasses_go_in_and_out():
    @dataclasses.dataclass(slots=True)
    class Batch:
        x: object
        scale: float = 1.0

    block = compiled(lambda batch: Batch(batch.x * batch.scale, 3.0))
    for scale in (1.0, 2.0, 2.0):
        result = block(Batch(np.ones(1), scale))
        assert (type(result), result.x.item(), result.scale) == (Batch, scale, 3.0)
    block, batch = Apply(lambda batch: setattr(batch, "x", batch.x + 1)), Batch(np.ones(1))
    block.hybridize()
    with pytest.warns(mx.HybridizeWarning, match="changes a Batch"):
        block(batch)
    assert batch.x.item() == 2


def test_results_share_memory_as_they_do_eagerly():
    block = compiled(lambda x: (x[1], (y := x * 2)[0], y[0][1:], (z := x + 1), z[1]))
    for _ in range(2):
        x = np.ones((2, 3))
        row, first, rest, whole, part = block(x)
        row[...], first[...], whole[...] = 5, 6, 7
        assert (x[1].tolist(), rest.tolist(), part.tolist()) == ([5] * 3, [6] * 2, [7] * 3)
    x = variable(values(2, 3))
    with autograd.record():
        row, first, *_ = block(x)
    autograd.backward([row, first])
    assert x.grad.tolist() == [[2] * 3, [1] * 3]


def test_writes_to_inputs_and_captured_arrays_compile():
    total = np.zeros(2)

    def function(x, cache, other):
        before = cache * 1
        cache[1] = x
        other[...] = total
        total[...] += cache.sum(0)
        return before, cache

    def run(function):
        total[...] = 0
        cache, other = np.ones((2, 2)), np.zeros(2)
        results = [[y.tolist() for y in function(np.full(2, n), cache, other)] for n in (2.0, 3.0, 4.0)]
        return results, cache.tolist(), other.tolist(), total.tolist()

    assert run(compiled(function)) == run(function)


def test_spectral_normalisation_compiles():
    def forward(self, x):
        right = self.u.data() @ self.w.data()
        image = self.w.data() @ right
        with autograd.pause():
            self.u.set_data(image / np.linalg.norm(image))
        return x @ self.w.data() / (self.u.data() @ image)

    def run(hybridize):
        block = block_of(forward, w=gluon.Parameter("w", shape=(2, 2)), u=gluon.Parameter("u", "null", shape=2))
        block.w.set_data(values(2, 2))
        block.hybridize(hybridize, strict=True)
        for _ in range(3):
            with autograd.record():
                y = block(np.ones(2))
            y.backward()
        return np.concatenate([y, block.u.data(), block.w.grad().ravel()])

    assert_close(run(True), run(False))


@pytest.mark.parametrize(
    "key",
    [
        lambda mask: onp.s_[:, mask],
        lambda mask: onp.s_[..., mask],
        lambda mask: onp.s_[mask, :],
        lambda mask: onp.s_[:, mask, ...],
        lambda mask: onp.s_[..., mask[0], :],
    ],
)
def test_filling_through_a_mask_compiles(key):
    def function(x, mask):
        x = x * 1
        x[key(mask)] = -9
        return x

    x, mask = values(3, 3, 3), values(3, 3) > 0
    assert_close(compiled(function)(np.array(x), np.array(mask)), function(x, mask))


def test_an_error_that_depends_on_values_can_be_caught():
    def function(x, index):
        x = x + np.random.uniform(size=3)
        try:
            return x[index]
        except IndexError:
            return x[:1] * np.random.uniform(size=1)

    def run(function):
        mx.random.seed(0)
        return np.stack([function(np.ones(3), np.array([at], "int64")) for at in (7, 1, 7, 2)])

    assert_close(run(compiled(function)), run(function))


def test_statistics_move_before_an_error_as_they_do_eagerly():
    block = block_of(lambda self, x, at: self.norm(x)[at], norm=nn.BatchNorm(momentum=0, in_channels=1))
    with autograd.train_mode(), pytest.raises(mx.MXNetError, match="out of"):
        block(np.full((2, 1), 5.0), np.array([7], "int64"))
    assert block.norm.running_mean.data().item() == 5


def test_a_loop_body_with_effects_is_unrolled():
    def function(x):
        steps, previous = itertools.count(1), 0

        def body(row, states):
            nonlocal previous
            change, previous = row - previous, row
            return change, states

        counted = npx.foreach(lambda row, states: (row * next(steps), states), x, [])[0]
        return npx.foreach(body, counted, [])[0]

    assert compiled(function)(np.array([[1.0], [2.0], [3.0]])).ravel().tolist() == [1, 3, 5]


def test_a_branch_that_is_not_taken_has_no_effect():
    def function(x):
        factor = [1]
        return npx.cond(x.sum() > 9, lambda: factor.insert(0, 10) or x + 1, lambda: x - 1, []) * factor[0]

    block = Apply(function)
    block.hybridize()
    with pytest.warns(mx.HybridizeWarning, match="changes factor"):
        assert [block(np.full(1, n)).item() for n in (0.0, 10.0)] == [-1, 110]


IDLE = {
    "foreach": lambda self, x: npx.foreach(lambda v, s: (v * self.a.data(), [s[0] * self.b.data()]), x, [x[0]])[0],
    "cond": lambda self, x: npx.cond(x.sum() > 0, lambda: x * self.a.data(), lambda: x * self.b.data(), []),
}


@pytest.mark.parametrize("construct", IDLE)
def test_a_parameter_that_the_results_did_not_use_keeps_its_gradient(construct):
    def run(hybridize):
        block = block_of(IDLE[construct], **{name: gluon.Parameter(name, shape=1) for name in "ab"})
        block.hybridize(hybridize, strict=True)
        trainer, seen = gluon.Trainer(block.collect_params(), "sgd", {"wd": 0.5}), []
        for sign in (1, -1, 1):
            with autograd.record():
                y = block(np.ones((3, 1)) * sign)
            y.backward()
            trainer.step(1, ignore_stale_grad=True)
            seen += [block.a.data().item(), block.b.data().item(), block.b.grad().item()]
        return seen

    assert_close(run(True), run(False), 1e-6)


def test_an_unused_last_state_leaves_gradients_finite():
    block = compiled(lambda x: npx.foreach(lambda v, s: (v * s[0], [s[0] / (v - 1)]), x, [np.ones(1)])[0])
    x = variable(onp.array([[2], [3], [1]], "float32"))
    with autograd.record():
        y = block(x)  # a, b / (a - 1) and c / (a - 1) / (b - 1)
    y.backward()
    assert x.grad.tolist() == [[-2.5], [0.75], [0.5]]


@pytest.mark.parametrize(
    "is_deep",
    [
        lambda config, usual, template: config != usual,
        lambda config, usual, template: "depth=2" in str(config),
        lambda config, usual, template: template.format(config.owner).endswith("2"),
    ],
)
def test_attributes_that_only_c_code_reads_are_state(is_deep):
    owner = type("Owner", (), {"depth": 1})()
    config, usual = (types.SimpleNamespace(depth=1, owner=owner) for _ in range(2))
    block = block_of(lambda self, x: x * is_deep(config, usual, self.template), template="layer{0.depth}")
    before = block(np.ones(1)).item()
    config.depth = owner.depth = 2
    assert (before, block(np.ones(1)).item()) == (0, 1)
