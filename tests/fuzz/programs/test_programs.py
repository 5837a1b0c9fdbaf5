"""A short seeded run of the fuzzer, and proof that it tells faults from rounding."""

import dataclasses
from unittest import mock

import pytest

from autodiff import nd, np, npx
from autodiff import primitives as P
from autodiff.compiler import pipeline
from autodiff.ir.value import PRIMITIVES
from tests.fuzz.programs.checking import Input, check
from tests.fuzz.programs.search import search

pytestmark = pytest.mark.filterwarnings("ignore:this writes to a copy")


@pytest.mark.parametrize("seed", range(3))
def test_random_programs_agree(seed):
    found = search(seed, 35)
    assert not found.failure, found.failure
    assert len(found.passed) >= 20


@pytest.fixture
def plant(monkeypatch):
    """Gives a primitive a wrong kernel, under another name so that no cache takes it for the right one."""

    def planted(right, name, kernel):
        with mock.patch.dict(PRIMITIVES):
            wrong = dataclasses.replace(right, name=name, kernel=kernel)

        def swap(program):
            return program.rewrite(lambda step: wrong(*step.inputs) if step.primitive is right else step)

        passes = pipeline.passes
        monkeypatch.setattr(pipeline, "passes", lambda products: [*passes(products), swap])

    return planted


def test_a_small_fault_in_a_kernel_is_found_and_printed_as_a_test(plant):
    plant(P.multiply, "multiply_too_much", lambda x, y: x * y + x * y * 1e-4)
    failure = search(0, 200, shrink_seconds=0.5).failure
    scope = {}
    exec(failure.partition("Traceback")[0], scope)
    with pytest.raises(AssertionError, match="differs in"):
        scope["test_case"]()


def test_a_lost_nan_is_found(plant):
    plant(P.relu, "relu_without_nan", lambda x: (x > 0).select(x, 0))
    with pytest.raises(AssertionError, match=r"it is 0\.0, not nan"):
        check(lambda x: [npx.relu(np.log(x))], [Input((33,))])


def test_a_fault_is_found_among_kinks_and_beside_huge_elements(plant):
    plant(P.tanh, "tanh_too_much", lambda x: x.call("tanh") * 1.0002)
    with pytest.raises(AssertionError, match="result 0 differs"):
        check(lambda x, w: [np.floor(x @ w) + np.exp(x * 20) + np.tanh(x)], [Input((17, 33)), Input((33, 33))])


def test_a_wrong_pass_is_named(monkeypatch):
    def flip(program):
        return program.rewrite(lambda step: P.flip(step, 0) if step.primitive is P.tanh else step)

    monkeypatch.setattr(pipeline, "optimize", lambda program, products: pipeline.simplify(program))
    monkeypatch.setattr(pipeline, "passes", lambda products: [pipeline.simplify, flip])
    with pytest.raises(AssertionError, match="pass 1 against the interpreter"):
        check(lambda x: [nd.tanh(x)], [Input((5,))], legacy=True, predict=True, passes=True)


@pytest.mark.parametrize(
    "ending", [lambda y: y, lambda y: y > 0, np.sign, lambda y: 1 / y, np.sqrt, lambda y: y.argmax(1), npx.relu]
)
def test_rounding_noise_raises_no_alarm_however_it_is_magnified(ending):
    def forward(x, w):
        return [ending((x @ w) @ w - x @ (w @ w))]

    assert check(forward, [Input((17, 65)), Input((65, 65))], widen=True, passes=True)
