import json
import threading
import time

import numpy
import pytest

import autodiff as mx
from autodiff import autograd, gluon, nd, np, profiler
from autodiff.core.modes import observation
from autodiff.gluon import nn
from autodiff.profiler import controls, measurements


def calls(table):
    return {(name, phase): count for name, phase, count, *_ in table.rows}


def training_step(hybridize):
    net = nn.HybridSequential(prefix="<script>_")
    net.add(nn.Dense(4, activation="tanh"), nn.Dense(2))
    net.initialize()
    net.hybridize(hybridize, strict=True)
    trainer, x = gluon.Trainer(net.collect_params(), "sgd"), np.ones((3, 5))

    def step():
        with autograd.record():
            y = net(x)
        y.backward()
        trainer.step(3)
        return y.asnumpy()

    return step


@pytest.mark.parametrize("hybridize", [False, True])
def test_operators_and_blocks_in_each_pass(hybridize, tmp_path):
    step = training_step(hybridize)
    step()
    with profiler.Profile() as profile:
        for _ in range(3):
            step()
    expected = {("SGD", "update"): 3}
    for phase in "forward", "backward":
        expected |= {("npx.fully_connected", phase): 6, ("npx.activation", phase): 3}
    assert expected.items() <= calls(profile.operators).items()
    rows = profile.blocks.rows
    assert [row[:3] for row in rows] == [
        ["<script>", "HybridSequential", 3],
        ["   0", "Dense", 3],
        ["      act", "Activation", 3],
        ["   1", "Dense", 3],
    ]
    assert all(row[3] and row[4] for row in rows)
    phases = {phase for _, phase in calls(profile.kernels)}
    assert phases == ({"forward", "backward", "update"} if hybridize else {"update"})
    assert "<script>" not in profile._repr_html_() and "<script>" in str(profile)

    profile.save(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    outer = next(event for event in events if event["name"] == "<script> (HybridSequential)")
    inner = next(event for event in events if event["cat"] == ("kernel" if hybridize else "operator"))
    assert outer["ts"] <= inner["ts"] <= inner["ts"] + inner["dur"] <= outer["ts"] + outer["dur"]


def test_results_are_the_same_and_nothing_is_left_behind():
    step = training_step(True)
    plain = [step(), step()]
    mx.random.seed(0)
    step = training_step(True)
    with pytest.raises(ZeroDivisionError), profiler.Profile() as profile:
        numpy.testing.assert_array_equal([step(), step()], plain)
        with pytest.raises(mx.MXNetError, match="another profile"):
            profiler.Profile().start()
        raise ZeroDivisionError
    assert observation.observer is None and "compile" in str(profile)


def test_small_elementwise_calls_and_other_threads_are_seen():
    x, legacy = np.ones(2), nd.ones(2)
    with profiler.Profile() as profile:
        x += 2 * np.exp(x + x)
        thread = threading.Thread(target=lambda: legacy - 1.0)
        thread.start()
        thread.join()
    counts = {name: count for (name, _), count in calls(profile.operators).items()}
    assert {"np.add": 2, "np.exp": 1, "np.multiply": 1}.items() <= counts.items()
    assert any(name.startswith("nd.") for name in counts)


def test_time_goes_to_the_block_that_spends_it():
    class Slow(gluon.Block):
        def forward(self, x):
            time.sleep(0.02)
            return x

    with profiler.Profile() as profile:
        Slow()(np.ones(1))
    assert float(profile.blocks.rows[0][3].replace(",", "")) >= 20


def test_a_full_timeline_leaves_the_totals_whole(monkeypatch):
    monkeypatch.setattr(measurements, "MOST_EVENTS", 2)
    x = np.ones(1)
    with profiler.Profile() as profile:
        for _ in range(5):
            np.exp(x)
    assert calls(profile.operators) == {("np.exp", "forward"): 5} and profile.measurements.left_out == 3


@pytest.fixture
def trace_file(monkeypatch, tmp_path):
    monkeypatch.setattr(controls, "_shared", controls._Shared())
    yield tmp_path / "profile.json"
    profiler.stop()


def test_mxnets_calls(trace_file):
    x = nd.ones((2, 2))
    mx.profiler.set_config(profile_all=True, aggregate_stats=True, filename=str(trace_file))
    profiler.set_state("run")
    domain = profiler.Domain("<domain>")
    task, frame, event = domain.new_task("task"), domain.new_frame("frame"), profiler.Event("event")
    for span in task, frame, event:
        span.start()
    nd.dot(x, x)
    profiler.pause()
    nd.dot(x, x)
    profiler.resume()
    with profiler.scope("outer"), profiler.scope("inner"):
        nd.dot(x, x)
    for span in task, frame, event:
        span.stop()
    counter = domain.new_counter("counter", 3)
    counter += numpy.int64(2)
    counter.decrement()
    domain.new_marker("marker").mark("global")
    profiler.set_state("stop")
    profiler.resume()
    nd.dot(x, x)

    times = json.loads(profiler.dumps(format="json"))["Time"]
    assert times["operator"]["nd.dot"]["Count"] == 2
    assert list(times["operator"]["nd.dot"]) == ["Count", "Total", "Min", "Max", "Avg"]
    assert set(times["<domain>"]) == {"task", "frame"} and set(times["scope"]) == {"outer:", "outer:inner:"}
    assert "nd.dot" in profiler.dumps(reset=True, sort_by="avg") and profiler.dumps() == ""
    profiler.dump()
    events = json.loads(trace_file.read_text())["traceEvents"]
    assert [event["args"]["value"] for event in events if event["name"] == "counter"] == [3, 5, 4]
    assert [event["ph"] for event in events if event["name"] in ("task", "marker")] == ["b", "e", "i"]


def test_continuous_dump_and_switches(trace_file):
    x = nd.ones(2)
    profiler.set_config(filename=trace_file, continuous_dump=True)
    profiler.start()
    nd.exp(x)
    assert "nd.exp" in trace_file.read_text()
    profiler.set_config(filename=trace_file, profile_imperative=False)
    nd.sum(x)
    assert "nd.sum" not in profiler.dumps()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: profiler.set_config(profile_gpu=True), "no option 'profile_gpu'"),
        (lambda: profiler.set_config(dump_period=0), "positive dump_period"),
        (lambda: profiler.set_state("run", "server"), "no 'server' process"),
        (lambda: profiler.set_state("go"), "'run' or 'stop'"),
        (lambda: profiler.dumps(sort_by="name"), "sort_by"),
        (lambda: profiler.dumps(format="csv"), "'table' or 'json'"),
        (lambda: profiler.Event("e").stop(), "not started"),
        (lambda: profiler.Domain("d").new_counter("c", float("nan")), "finite"),
    ],
)
def test_bad_calls(call, message):
    with pytest.raises(mx.MXNetError, match=message):
        call()
