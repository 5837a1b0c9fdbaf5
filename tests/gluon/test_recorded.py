"""Every layer, cell, loss and architecture against what MXNet gave: names, shapes, values and gradients."""

import functools
from pathlib import Path

import numpy as np
import pytest

import autodiff as mx
from tests.gluon import scenarios
from tests.support import assert_close

V1, V2 = (np.load(Path(__file__).parent.parent / "fixtures" / f"gluon_v{number}.npz") for number in (1, 2))


class Calling(mx.gluon.HybridBlock):
    def __init__(self, block, call):
        super().__init__()
        self.block, self.call = block, call

    def forward(self, *inputs):
        return self.call(self.block, *inputs)


def check(results, name, answers, kind):
    assert {type(result) for result in results} == {kind}
    assert str([result.shape for result in results]) == answers[f"{name}/shapes"]
    ends = np.cumsum([result.size for result in results])
    for result, expected in zip(results, np.split(answers[name], ends[:-1]), strict=True):
        np.testing.assert_allclose(result.asnumpy().ravel(), expected, rtol=2e-4, atol=2e-5)


@pytest.mark.parametrize("name", scenarios.V1)
def test_eager_on_legacy_arrays(name):
    case = scenarios.V1[name]
    block = scenarios.build(mx, case)
    check(scenarios.run(mx, mx.nd.array, block, case, functools.partial(case.call, block)), name, V1, mx.nd.NDArray)
    assert scenarios.names(block) == V1[f"{name}/names"]


@pytest.mark.parametrize("name", scenarios.V1)
def test_compiled_on_numpy_arrays(name):
    case = scenarios.V1[name]
    block = scenarios.build(mx, case)
    compiled = Calling(block, case.call)
    compiled.hybridize(strict=True)
    check(scenarios.run(mx, mx.np.array, block, case, compiled), name, V2 if name in V2 else V1, mx.np.ndarray)


@pytest.mark.parametrize("name", scenarios.V1)
def test_graph_built_from_symbols_gives_the_eager_result(name):
    case = scenarios.V1[name]
    block = scenarios.build(mx, case)
    inputs = {f"x{index}": mx.nd.array(getattr(x, "values", x)) for index, x in enumerate(case.inputs)}
    expected = scenarios.leaves(case.call(block, *inputs.values()))
    graph = mx.sym.Group(scenarios.leaves(case.call(block, *map(mx.sym.var, inputs))))
    known = inputs | {parameter.name: parameter.data() for parameter in block.collect_params().values()}
    for result, wanted in zip(graph.eval(**{key: known[key] for key in graph.list_inputs()}), expected, strict=True):
        assert_close(result, wanted)


@pytest.mark.parametrize("name", scenarios.ZOO)
def test_zoo_model_has_the_names_and_shapes_of_mxnet(name):
    assert scenarios.blueprint(mx, name) == V1[f"zoo/{name}"]
