"""Runs one program eagerly and hybridized, and compares all that a user can see."""

import contextlib
import os
from unittest import mock

import numpy as np

import autodiff as mx
from autodiff.backends.cpu.backend import CPU_BACKEND
from autodiff.compiler import pipeline
from autodiff.core.dtypes import is_float
from autodiff.core.errors import HybridizeError
from autodiff.core.lazy import cached_property
from autodiff.core.modes import switched
from autodiff.core.random_keys import keys
from autodiff.engine.differentiable_program import seeded_gradients
from autodiff.ir.interpreter import Interpreter
from autodiff.ir.program import Program
from autodiff.ir.sources import CONSTANT
from autodiff.tracing.trace_cache import signature_of
from tests.fuzz.programs.cases import Input
from tests.fuzz.programs.rounding import Rounding, assert_explained
from tests.support import Apply
from tests.support.eager_paths import small_copies_lazy

__all__ = ["Input", "check"]

_UNWRITTEN = 7  # what gradient buffers hold before a backward pass


class Model:
    """A function as a block with arrays of its own."""

    def __init__(self, function, inputs, space, hybridize=False):
        self.inputs, self.space, self.arrays = inputs, space, {}

        def forward(*arguments):
            given = iter(arguments)
            results = function(*[self.arrays[at] if x.captured else next(given) for at, x in enumerate(inputs)])
            return [*{id(x): x for x in results}.values()]  # an array that is returned twice is one output

        self.block = Apply(forward)
        self.block.hybridize(hybridize, strict=True)

    def load(self, data):
        for at, (described, values) in enumerate(zip(self.inputs, data, strict=True)):
            old = self.arrays.get(at)
            if old is not None and old.shape == values.shape:
                old[...] = values  # work that was kept for a parameter is now stale
                continue
            self.arrays[at] = self.space.array(values, dtype=values.dtype)
            if described.grad and is_float(values.dtype):
                self.arrays[at].attach_grad()
            if old is not None and described.captured:
                self.block.resized = values.shape  # setting an attribute drops the traces that hold the old array

    def run(self, data, seed, predict, first_only):
        """Every result, gradient and running statistic by name, or the error."""
        self.load(data)
        self.cotangents, leaves = {}, {at: x for at, x in self.arrays.items() if x.grad is not None and not predict}
        for x in leaves.values():
            x.grad[...] = _UNWRITTEN
        mx.random.seed(seed)
        try:
            with mx.autograd.pause() if predict else mx.autograd.record():
                arguments = [self.arrays[at] for at, x in enumerate(self.inputs) if not x.captured]
                results = self.block(*arguments)
                if cache := self.block._trace_cache:
                    self.trace = cache.find(*signature_of(arguments, {})) or cache.latest
        except HybridizeError:
            raise
        except mx.MXNetError as error:
            return error
        seen = {("result", at): x.asnumpy() for at, x in enumerate(results)}
        for at, x in enumerate(results[:1] if first_only else results):
            if x._link is not None and is_float(seen["result", at].dtype):
                random = np.random.default_rng([seed, at])
                self.cotangents[at] = np.asarray(random.standard_normal(x.shape, "float32"), x.dtype)
        if self.cotangents:
            given = [self.space.array(x, dtype=x.dtype) for x in self.cotangents.values()]
            mx.autograd.backward([results[at] for at in self.cotangents], given)
        seen |= {("gradient", at): x.grad.asnumpy() for at, x in leaves.items()}
        return seen | {("input", at): x.asnumpy() for at, x in self.arrays.items()}


class Primitives:
    """The latest trace of a hybridized model and its gradients, as one program, with the inputs of its latest run."""

    def __init__(self, model, data, seed):
        call = model.trace
        self.products = getattr(call.differentiable.backend, "lowering", CPU_BACKEND).products
        program, count = call.differentiable.program, call.differentiable.visible
        number = {id(x): at for at, x in model.arrays.items()}
        arrays = [model.arrays[at] for at, x in enumerate(model.inputs) if not x.captured] + call.captured
        order = [number.get(id(x)) for x in arrays]  # None for a constant that the program made
        values = [x.asnumpy() if at is None else data[at] for at, x in zip(order, arrays, strict=True)]
        mx.random.seed(seed)
        drawn = [keys.draw(x.size) for x in program.inputs[len(order) :]]
        wanted = [x.grad is not None for x in arrays] + [False] * len(drawn)
        seeds, grads = seeded_gradients(program, wanted, tuple(model.cotangents)) if model.cotangents else ([], {})
        names = [("result", at) for at in range(count)] + [("input", order[at]) for at in call.updated]
        self.has_loop = any(node.operator.name.endswith("foreach") for node in call.graph.nodes)
        self.names = names + [("gradient", order[at]) for at in grads]
        self.program = Program([*program.inputs, *seeds], [*program.outputs, *grads.values()], program.checks)
        self.arrays = [*values, *drawn, *model.cotangents.values()]

    @cached_property
    def rounding(self):
        return Rounding(self.program, self.arrays)

    def interpreted(self, program):
        return dict(zip(self.names, Interpreter(program)(self.arrays), strict=True))

    def compare(self, title, actual, expected, same_dtypes=True):
        for name, wanted in expected.items():
            what, got = f"{title}: {name[0]} {name[1]}", actual[name]
            assert not same_dtypes or got.dtype == wanted.dtype, f"{what} is {got.dtype}, not {wanted.dtype}"
            position = self.names.index(name) if name in self.names else None
            assert_explained(what, got, wanted, lambda: self.rounding, position)


def _allowing_for_loops(primitives, compiled, expected):
    """A traced loop pulls zeros through what eager code never visits. That gives zeros, or NaN from an infinity."""
    allowed, traced = dict(expected), primitives.interpreted(primitives.program)
    for name, data in expected.items():
        if name[0] == "gradient":
            pulled = traced.get(name, np.zeros_like(data))
            unreached = (data == _UNWRITTEN).all() and not (compiled[name] == _UNWRITTEN).all()
            allowed[name] = np.where(np.isnan(pulled), pulled, np.zeros_like(data) if unreached else data)
    return allowed


def _check_passes(primitives, compiled):
    program = primitives.program
    expected = primitives.interpreted(program)
    # The memory that several results share is an output too, which no user sees.
    seen = {name: data for name, data in expected.items() if name[0] != "result" or name in compiled}
    primitives.compare("compiled against the interpreter", compiled, seen)
    for number, step in enumerate(pipeline.passes(primitives.products)):
        program = step(program)
        program.verify()
        primitives.compare(f"pass {number} against the interpreter", primitives.interpreted(program), expected)


def _check_in_float64(primitives, compiled, model, data, how):
    floats = {x.dtype.name for x in primitives.program.inputs + primitives.program.outputs if is_float(x.dtype)}
    # Casts, integers' float32 results and random draws do not follow the inputs' dtype.
    fixed = any(x.dtype.name in ("float16", "bfloat16", "uint8", "uint64") for x in primitives.program.steps)
    # Nor does the lowest float32, which max pooling gives for a window that holds only padding.
    constants = [x.params["data"] for x in primitives.program.steps if x.primitive is CONSTANT and is_float(x.dtype)]
    fixed = fixed or any((data == np.finfo("float32").min).any() for data in constants if data.itemsize > 2)
    if floats != {"float32"} or fixed or any(not is_float(x.dtype) for x in data[:1]):
        return
    wide = model.run([x.astype("float64") if is_float(x.dtype) else x for x in data], *how)
    if isinstance(wide, mx.MXNetError):
        return  # the program names float32
    wide = _allowing_for_loops(primitives, compiled, wide) if primitives.has_loop else wide
    try:
        primitives.compare("float32 against float64", compiled, wide, same_dtypes=False)
    except AssertionError:
        if not primitives.rounding.left_range:
            raise


@mock.patch.dict(os.environ, AUTODIFF_CHECK_MEMORY="1")
def check(function, inputs, *, legacy=False, seed=0, predict=False, first_only=False, **more):
    """Raise unless hybridizing `function` changes nothing but rounding. Gives whether it ran, or was refused alike.

    With `first_only`, other results get no cotangent. The further checks are `again`, a second call with new values;
    `resize=(old, *new)`, a call for each new size in place of the old, which makes it free; `widen`, against float64;
    and `passes`, of each pass. With an odd `seed`, even small copies are lazy.
    """
    space, random, how = mx.nd if legacy else mx.np, np.random.default_rng(seed), (seed, predict, first_only)
    old, *sizes = more.get("resize", [None])
    calls = [inputs] * (2 if more.get("again") else 1)
    calls += [[x.resized(old, new) for x in inputs] for new in sizes]
    ran = False
    lazily = small_copies_lazy() if seed % 2 else contextlib.nullcontext()
    with switched(np_shape=not legacy, np_array=not legacy), lazily:
        eager, hybrid = Model(function, inputs, space), Model(function, inputs, space, hybridize=True)
        for number, described in enumerate(calls):
            data = [x.sample(random) for x in described]
            expected, compiled = eager.run(data, *how), hybrid.run(data, *how)
            if isinstance(expected, Exception) or isinstance(compiled, Exception):
                assert type(compiled) is type(expected), f"errors differ: {compiled!r:.300} against {expected!r:.300}"
                continue
            primitives, ran = Primitives(hybrid, data, seed), True
            if primitives.has_loop:
                expected = _allowing_for_loops(primitives, compiled, expected)
            else:
                assert hybrid.cotangents.keys() == eager.cotangents.keys(), "other results are recorded than eagerly"
            primitives.compare(f"call {number}, compiled against eager", compiled, expected)
            if more.get("passes") and not number:
                _check_passes(primitives, compiled)
            if more.get("widen") and not number:
                _check_in_float64(primitives, compiled, Model(function, inputs, space), data, how)
    return ran
