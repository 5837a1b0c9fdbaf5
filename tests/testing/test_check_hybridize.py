"""`check_hybridize` passes sound blocks, and finds and locates planted faults."""

import itertools
import types
import warnings

import numpy as onp
import pytest

import autodiff as mx
from autodiff import autograd, nd, np, npx
from autodiff.gluon import nn, rnn
from autodiff.gluon.model_zoo import vision
from autodiff.testing import CheckFailed, check_hybridize
from autodiff.tracing.graph import Graph
from autodiff.tracing.guards import GuardWriter
from tests.support import Apply, compiled, values, variable
from tests.testing import faults
from tests.testing.faults import Host, Legacy, batch, line_of

TEMPERATURE = 2.0


def failure(*args, **options):
    with pytest.raises(CheckFailed) as caught:
        check_hybridize(*args, **options)
    return caught.value.report


@pytest.mark.parametrize("F", [np, nd])
def test_every_mode_and_kind_of_result_is_compared_at_each_shape(F):
    report = check_hybridize(Host(), batch(F), shapes=[(9, 4)])
    counts = {(row.case, row.compared): row.arrays for row in report.rows}
    assert counts["first call (6x4)", "outputs"] == 1
    for shape in ("6x4", "9x4"):
        assert counts[f"predict ({shape})", "outputs"] == 1
        assert counts[f"predict, recorded ({shape})", "input gradients"] == 1
        assert counts[f"train ({shape})", "statistics"] == 2
        assert counts[f"train, input gradients ({shape})", "parameter gradients"] == 6


def test_hybrid_forward_with_nested_arguments_and_results():
    report = check_hybridize(Legacy(), *Legacy.inputs(), shapes=[[(5, 3), (5, 4), None]], modes="train")
    assert report.rows[-1].case == "train, input gradients (5x3, 5x4, 3x2)"
    assert {row.arrays for row in report.rows if row.compared in ("outputs", "input gradients")} == {3}


def test_a_loop_whose_state_has_no_gradient_passes():
    weight = variable(values(4))
    assert check_hybridize(
        lambda x: npx.foreach(lambda row, total: (row * weight, total + row), x, np.zeros(4))[::-1],
        batch(),
        modes="train",
    )


class Attention(nn.HybridBlock):
    def __init__(self):
        super().__init__()
        self.query, self.key, self.value, self.out = (nn.Dense(8, flatten=False) for _ in range(4))
        self.norm = nn.LayerNorm()

    def forward(self, x):
        scores = self.query(x) @ self.key(x).swapaxes(1, 2)  # the key's bias has a gradient of rounding errors alone
        return self.norm(x + self.out(npx.dropout(npx.softmax(scores), p=0.1) @ self.value(x)))


@pytest.mark.parametrize(
    ("make", "dtype"), [(Attention, "float32"), (Attention, "float16"), (lambda: rnn.LSTM(6), "float64")]
)
def test_rounding_raises_no_alarm(make, dtype, numpy_mode):
    net = make()
    net.cast(dtype)
    net.initialize(mx.init.Xavier())
    report = check_hybridize(net, np.array(values(3, 5, 8), dtype), modes=["train"])
    assert min(row.allowed for row in report.rows) == {"float16": 1e-2, "float32": 1e-4, "float64": 1e-10}[dtype]


def test_in_a_residual_network_a_small_fault_stands_out_from_rounding(numpy_mode):
    net = vision.ResNetV1(vision.BasicBlockV1, [1, 1], [4, 4, 8], classes=3, thumbnail=True)
    net.initialize(mx.init.Xavier())
    images = np.array(values(3, 3, 8, 8))
    assert check_hybridize(net, images, modes="train")
    net.features[1].add(Apply(lambda x: faults.slightly_bad(x)))
    culprit = failure(net, images, modes="train").culprit
    assert (culprit.operator, culprit.path) == ("slightly_bad", "ResNetV1.features.1.1 (Apply)")


@pytest.mark.parametrize("F", [np, nd])
def test_a_miscompiled_operator_is_located(F):
    report = failure(Host(lambda x: np.exp(faults.bad_forward(x * 30) * 2)), batch(F))
    culprit = report.culprit
    assert (culprit.operator, culprit.direction, culprit.path) == ("bad_forward", "forward", "Host.middle (Apply)")
    assert culprit.source.file == __file__
    assert "faults.bad_forward(x * 30)" in line_of(culprit)
    assert "differ in output" in report.problem


def test_the_size_and_place_of_the_error_are_given():
    data = onp.array([0.5, 0.5, 2.5], "float32")
    error = abs(onp.tanh(2.5) - onp.sin(2.5)) / (onp.sin(2.5) + onp.sin(0.5))
    culprit = failure(faults.bad_forward, np.array(data)).culprit
    assert culprit.error.startswith(f"error {error:.3g}, allowed 0.0001")
    assert "; 0.98661" in culprit.error
    assert culprit.error.endswith(f"instead of {onp.sin(data)[2]!s} at [2]")


def test_of_two_faults_the_first_is_named_even_if_it_is_the_smaller():
    report = failure(lambda x: faults.bad_forward(faults.slightly_bad(x) + 1), batch())
    assert report.culprit.operator == "slightly_bad"


def test_a_miscompiled_gradient_is_located_among_the_readers_of_one_value():
    report = failure(Host(lambda x: np.tanh(x) * faults.bad_backward(x * 30) + np.sin(x)), batch())
    assert (report.culprit.operator, report.culprit.direction) == ("bad_backward", "backward")
    assert "the gradient of input[0]" in report.problem


@pytest.mark.parametrize(("mode", "case"), [(True, "train"), (False, "predict")])
def test_a_fault_in_one_mode_alone_is_found(mode, case):
    report = failure(lambda x: faults.bad_forward(x) if autograd.is_training() == mode else np.sin(x), batch())
    assert report.problem.startswith(f"in {case} (6x4)")


def test_a_fault_at_one_shape_alone_is_found():
    def function(x):
        return faults.bad_forward(x) if len(x) == 1 else np.sin(x)

    assert check_hybridize(function, batch())
    assert "(1x4)" in failure(function, batch(), shapes=[(3, 4), (1, 4)]).problem


def test_a_fault_that_reaches_only_the_running_statistics_is_found():
    norm = nn.BatchNorm(in_channels=4)
    norm.initialize()
    report = failure(lambda x: (norm(faults.bad_forward(x)), x * 2)[1], batch())
    assert "running_mean" in report.problem
    assert report.culprit.operator == "bad_forward"


def test_a_fault_that_needs_fusion_is_found_by_bisection(monkeypatch):
    lower = Graph.lower

    def fusing_wrongly(graph, *args):
        for node in graph.nodes:
            source = node.inputs[0].node
            readers = sum(x.node is source for other in graph.nodes for x in other.inputs)
            if (source.title, node.title, readers) == ("np.exp", "np.sin", 1):
                monkeypatch.setattr(node, "operator", np.cos)
                lowered = lower(graph, *args)
                node.operator = np.sin
                return lowered
        return lower(graph, *args)

    monkeypatch.setattr(Graph, "lower", fusing_wrongly)
    culprit = failure(lambda x: np.tanh(np.sin(np.exp(x * 2) if x.ndim else x) + 1), batch()).culprit
    assert culprit.operator == "np.sin"
    assert "fused" in culprit.cause


def test_a_fault_in_a_compiled_child_of_a_plain_block_is_located():
    net = nn.Sequential()
    net.add(Apply(np.exp), Apply(lambda x: faults.bad_forward(x)))
    assert failure(net, batch()).culprit.path == "Sequential.1 (Apply)"


def test_the_eager_side_is_eager_even_for_a_block_that_is_no_child():
    hidden = compiled(faults.bad_forward)
    assert failure(lambda x: hidden(x) + 1, batch()).culprit.operator == "bad_forward"


@pytest.fixture
def unguarded(monkeypatch):
    """As if the guards had a hole, which is what these checks are there to find."""
    monkeypatch.setattr(GuardWriter, "guards", lambda self: None)


@pytest.mark.usefixtures("unguarded")
def test_a_frozen_global_is_located(monkeypatch):
    net = Host(lambda x: np.tanh(x) / TEMPERATURE)
    net.hybridize()
    net(batch())
    net(batch())
    assert check_hybridize(net, batch(), modes="predict", gradients=False)
    monkeypatch.setitem(globals(), "TEMPERATURE", 0.5)
    culprit = failure(net, batch()).culprit
    assert "the trace has scalar=2.0, and forward now gives 0.5" in culprit.cause
    assert culprit.path == "Host.middle (Apply)"
    assert "/ TEMPERATURE" in line_of(culprit)


@pytest.mark.parametrize(
    ("function", "before", "after", "operator", "cause"),
    [
        (lambda x, items: np.exp(x) * np.array(items), [1.0], [3.0], "constant array", "other values"),
        (lambda x, items: items[0](x + 1), [np.sin], [np.cos], "np.cos", "calls np.sin"),
        (lambda x, items: sum(items, x), [2], [2, 3], "np.add", "lacks this call"),
        (lambda x, items: np.exp([x * 2, x * 3][items[0]]), [0], [1], "np.exp", "other operands"),
        (lambda x, items: [np.sin(x), np.cos(x)][items[0]], [0], [1], "np.cos", "returns another"),
    ],
)
@pytest.mark.usefixtures("unguarded")
def test_the_frozen_contents_of_a_list_are_located(function, before, after, operator, cause):
    items = list(before)
    block = compiled(lambda x: function(x, items))
    block(batch())
    items[:] = after
    culprit = failure(block, batch()).culprit
    assert culprit.operator == operator
    assert cause in culprit.cause


def test_state_that_forward_itself_moves_is_found_without_earlier_calls():
    steps = itertools.count(1)
    assert "uses steps, a count" in str(failure(lambda x: x + next(steps), batch()))


def test_a_block_that_changes_itself_starts_each_run_afresh():
    class Counting(nn.HybridBlock):
        def __init__(self):
            super().__init__()
            self.history, self.calls, self.schedule = [], 0, types.SimpleNamespace(rate=1)

        def forward(self, x):
            self.history.append(None)
            self.calls += 1
            self.schedule.rate /= 2
            return x * len(self.history) + self.calls * self.schedule.rate

    block = Counting()
    assert "sets the attribute 'calls'" in failure(block, batch()).problem
    assert check_hybridize(block, batch(), allow_fallback=True)
    assert (block.history, block.calls, block.schedule.rate) == ([], 0, 1)


@pytest.mark.usefixtures("unguarded")
def test_a_frozen_result_that_is_no_array_is_found():
    label = ["old"]
    block = compiled(lambda x: (x * 2, label[0]))
    block(batch())
    label[0] = "new"
    assert "the structure of the output" in failure(block, batch()).problem


def reads_a_value(x):
    return x * 2 if x.sum() > 0 else x * 3


def test_a_fall_back_fails_unless_allowed_even_after_its_one_warning():
    parent = nn.Sequential()
    parent.add(Apply(np.exp), Apply(reads_a_value))
    warned = Apply(reads_a_value)
    warned.hybridize()
    with pytest.warns(mx.HybridizeWarning):
        warned(batch())
    for block in (parent, warned, compiled(reads_a_value)):
        line = reads_a_value.__code__.co_firstlineno + 1
        assert f"reads an array's value at {__file__}:{line}" in failure(block, batch()).problem
        assert "Allowed to run eagerly" in check_hybridize(block, batch(), allow_fallback=True).notes[0]


def test_a_block_with_nothing_to_compile_fails():
    assert "nothing is compiled" in failure(nn.Lambda(np.sin), batch()).problem


def test_other_warnings_reach_the_user():
    def function(x):
        warnings.warn("mine", stacklevel=1)
        return x * 2

    with pytest.warns(UserWarning, match="mine"):
        check_hybridize(function, batch(), modes="predict", gradients=False)


def test_an_error_of_eager_code_is_the_users_own():
    with pytest.raises(mx.MXNetError, match="weight has shape") as caught:
        check_hybridize(Host(), batch(), shapes=[(6, 5)], modes="predict", gradients=False)
    assert "predict (6x5)" in caught.value.__notes__[0]


def test_a_tolerance_of_ones_own_is_the_only_one():
    assert check_hybridize(faults.slightly_bad, batch(), tolerance=0.1)
    assert failure(faults.slightly_bad, batch(), tolerance=1e-6).rows[-1].allowed == 1e-6


def test_keyword_arguments_are_inputs_too():
    report = check_hybridize(lambda x, *, bias, power: x**power + bias, batch(), kwargs={"bias": batch(), "power": 2})
    assert report.rows[-1][1:3] == ("input gradients", 2)


@pytest.mark.parametrize(
    ("args", "options", "message"),
    [
        ((nn.Dense, np.ones(2)), {}, "Pass an instance"),
        ((np.sin, onp.ones(2)), {}, "at least one array"),
        ((np.sin, np.ones(2)), {"modes": ["eval"]}, "modes must hold"),
        ((np.sin, np.ones(2)), {"tolerance": -1}, "tolerance must be"),
        ((np.sin, np.ones(2)), {"shapes": 3}, "an item for each call"),
        ((lambda x: None, np.ones(2)), {}, "returns no array"),
        ((lambda x: types.SimpleNamespace(y=x * 2), np.ones(2)), {"allow_fallback": True}, "returns no array"),
        ((np.sin, np.ones((2, 2))), {"shapes": (3, 2)}, "cannot be stretched to 3"),
        ((np.add, np.ones(2), np.ones(2)), {"shapes": [(3,)]}, "for each"),
    ],
)
def test_bad_calls_are_refused(args, options, message):
    with pytest.raises(mx.MXNetError, match=message):
        check_hybridize(*args, **options)


def test_modes_may_be_an_iterator():
    report = check_hybridize(lambda x: x + 1, np.ones(2), modes=iter(["train"]), gradients=False)
    assert [row.case for row in report.rows] == ["train (2)"]


def test_the_tolerance_may_be_a_numpy_number_and_shapes_none():
    tolerance = 8 * onp.finfo("float32").eps
    report = check_hybridize(np.abs, batch(), shapes=None, modes="predict", gradients=False, tolerance=tolerance)
    assert [row.allowed for row in report.rows] == [2**-20]


def test_results_that_are_all_nan_are_remarked_on():
    report = check_hybridize(np.log, -np.ones(2), modes="predict", gradients=False)
    assert "only NaN for output" in report.notes[0]
