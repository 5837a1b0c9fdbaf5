"""Decides whether rounding can explain a difference between two results, by Monte Carlo arithmetic.

The program is run again with a few ulps of noise on each operation that rounds. A sum's noise is in proportion to
its terms, not to its result. Cancellation, steep functions and ties then spread the elements that they affect,
and only those, so each element gets its own tolerance.
"""

import dataclasses
import functools
from types import SimpleNamespace

import numpy as np

from autodiff.core.dtypes import float_info, is_float, is_half
from autodiff.ir.interpreter import Interpreter
from autodiff.ir.program import Program
from autodiff.ir.value import Kind
from autodiff.primitives.attention_patterns import is_softmax

_TRIALS, _MARGIN = 60, 4
_ULPS = [8, 8, 1, 2, 8]  # in turn; small steps can land on a tie, and large ones can cross it
_ARITHMETIC = (Kind.ELEMENTWISE, Kind.REDUCTION, Kind.CONTRACTION, Kind.CONVOLUTION)
_SUMS = {"add", "subtract", "sum", "cumsum", "contract", "scatter", "place"}
_CHOICES = {"max", "min", "maximum", "minimum", "relu"}  # exact, but either zero may win
_EXACT = {"where", "negative", "absolute", "sign", "floor", "ceil", "trunc", "rint"}


def _distance(a, b):
    """Zero between equal infinities and between NaNs, and infinite between either and anything else."""
    if not is_float(a.dtype):
        return np.where(a == b, 0, np.inf)
    gap = np.nan_to_num(abs(a.astype("float64") - b), nan=np.inf, posinf=np.inf)
    return np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, gap)


def _plain_tolerance(expected, dtype):
    """What needs no explanation: a few ulps of the element, or of a typical one."""
    if not is_float(dtype):
        return 0
    sizes = np.where(np.isfinite(expected), abs(expected), 0).astype("float64")
    typical = np.sort(sizes, axis=None)[(sizes.size - 1) // 2]
    return (2 if is_half(dtype) else 16) * float(float_info(dtype).eps) * (sizes + typical) + float(
        float_info(dtype).tiny
    )


class Rounding:
    """How far rounding can move each output of `program` on these inputs. Trials run only when needed."""

    def __init__(self, program, arrays):
        self._arrays, self._random = arrays, np.random.default_rng(0)
        self._interpreter = Interpreter(self._noisy(program))
        self._trial, self._left_range = 0, False
        self._clean_steps, self._replayed = [], iter(())
        self._clean = self._interpreter(arrays)
        self.left_range = self._left_range  # whether something overflowed or underflowed
        self._spreads = [np.zeros(x.shape) for x in self._clean]

    def unexplained(self, position, excess):
        """Where the `excess` error of an output is more than the noise ever gave."""
        while (wrong := excess > _MARGIN * self._spreads[position]).any() and self._trial < _TRIALS:
            self._trial, self._replayed = self._trial + 1, iter(self._clean_steps)
            for spread, clean, noisy in zip(self._spreads, self._clean, self._interpreter(self._arrays), strict=True):
                np.maximum(spread, _distance(noisy, clean), out=spread)
        return wrong

    def _noisy(self, program):
        def rule(step):
            name, kind = step.primitive.name, step.primitive.kind
            inputs = step.inputs
            if name == "sum" and any(map(is_softmax, inputs[0].inputs)):
                inputs = [_computed_anew(inputs[0])]  # as blockwise attention's gradient does, from its result
            copy = step.with_inputs(inputs)
            if kind is Kind.LOOP:
                copy.params = {key: self._with_noisy_bodies(value) for key, value in step.params.items()}
            elif is_float(step.dtype) and (kind in _ARITHMETIC or name in _SUMS) and name not in _EXACT:
                copy.primitive = SimpleNamespace(kind=kind, evaluate=functools.partial(self._evaluate, step.primitive))
            return copy

        return program.rewrite(rule)

    def _with_noisy_bodies(self, loop):
        fields = vars(loop).items() if dataclasses.is_dataclass(loop) else ()
        bodies = {key: self._noisy(value) for key, value in fields if isinstance(value, Program)}
        return dataclasses.replace(loop, **bodies) if bodies else loop

    def _note_range(self, *_):
        self._left_range = True

    def _evaluate(self, primitive, *inputs, **params):
        with np.errstate(over="call", under="call", call=self._note_range):
            result = np.asarray(primitive.evaluate(*inputs, **params))
        if not self._trial:
            self._clean_steps.append(result)
            return result
        clean = next(self._replayed)
        if primitive.name == "cast" and np.can_cast(inputs[0].dtype, result.dtype):
            return result
        # Equal elements err alike, so every other trial moves them all one way.
        noise = self._random.uniform(-1, 1, result.shape if self._trial % 2 else ())
        sums = primitive.name in _SUMS or primitive.kind is Kind.CONVOLUTION
        if primitive.name in _CHOICES or (sums and primitive.kind is not Kind.ELEMENTWISE):
            result = np.where(result == 0, np.copysign(result, noise), result).astype(result.dtype)
        if primitive.name in _CHOICES:
            return result
        if primitive.kind is Kind.CONVOLUTION and not all(np.isfinite(x).all() for x in inputs):
            # Padding and tiles spread it differently. The ones reach the other side of a later kink.
            return np.where(noise > 0, np.nan, np.full_like(result, noise < -0.5))
        limits = float_info(result.dtype)
        size = _size_of_terms(primitive, inputs, params) if sums else np.where(np.isfinite(result), abs(result), 0)
        ulps = min(_ULPS[self._trial % len(_ULPS)], 1.5 if is_half(result.dtype) else np.inf)
        moved = result + noise * ulps * float(limits.eps) * np.maximum(size.astype("float64"), float(limits.tiny))
        if sums and self._trial % 3 == 0:  # a sum that noise swamps may be exactly zero, which noise would never show
            moved = np.where(np.isfinite(moved) & (abs(clean) <= abs(moved - clean)), 0 * noise, moved)
        if sums:  # where the terms overflow, their order decides between a number, an infinity and NaN
            moved = np.where(np.isinf(size), np.where(noise > 0, np.nan, 0), moved)
        return np.where(size == 0, result, moved).astype(result.dtype)


def _computed_anew(x, depth=6):
    """`x`, from copies of the products that it comes from, which round in their own way."""
    kind = x.primitive.kind
    if not depth or kind not in (Kind.CONTRACTION, Kind.ELEMENTWISE, Kind.VIEW):
        return x
    return x.with_inputs(x.inputs if kind is Kind.CONTRACTION else [_computed_anew(y, depth - 1) for y in x.inputs])


def _size_of_terms(primitive, inputs, params):
    sizes = [np.where(np.isfinite(x), abs(x), 0).astype(x.dtype) if is_float(x.dtype) else x for x in inputs]
    if primitive.name == "subtract":
        return sizes[0] + sizes[1]
    return primitive.evaluate(*sizes, **params)


def assert_explained(what, actual, expected, rounding, position):
    """`rounding()` gives the `Rounding` of a program whose output at `position` this is, if it is one."""
    assert actual.shape == expected.shape, f"{what} has shape {actual.shape}, not {expected.shape}"
    if (actual == expected).all():
        return
    with np.errstate(all="ignore"):
        excess = _distance(actual, expected) - _plain_tolerance(expected, actual.dtype)
        wrong = excess > 0
        if wrong.any() and position is not None:
            wrong = rounding().unexplained(position, excess)
    if wrong.any():
        at = tuple(map(int, np.argwhere(wrong)[0]))
        raise AssertionError(
            f"{what} differs in {wrong.sum()} of {wrong.size} elements: at {at} it is {actual[at]}, not {expected[at]}"
        )
