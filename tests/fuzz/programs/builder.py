"""Writes a program line by line. Each line runs eagerly on zeros, which gives its shape or shows that it is refused."""

import math
from typing import NamedTuple

import numpy

import autodiff as mx
from autodiff.core.dtypes import as_dtype
from tests.fuzz.programs.cases import NAMES, Input

# Vectors have 4, 8 or 16 lanes. Simple choices come first in every list, since shrinking moves that way.
SMALL_SIZES = [2, 1, 3, 4, 5, 2, 3, 1, 7, 8, 9, 15, 16, 17, 6, 4, 31, 32, 33, 65, 3, 8, 16, 2, 5, 1, 12, 24, 0]
LARGE_SIZES = [16, 32, 48, 64, 67, 96, 130, 200, 257, 520, 3, 8]
FLOATS = ["float32", "float64", "float16", "bfloat16"]
INTEGERS = ["int32", "int64", "int8", "uint8", "int16", "uint16", "uint32", "uint64", "bool"]


class Unfit(Exception):
    """The step does not suit its operand."""


class BrokenOperator(Exception):
    """A line raised an error that is not one of the library's."""


def require(condition):
    if not condition:
        raise Unfit


class Variable(NamedTuple):
    name: str
    shape: tuple
    dtype: str
    borrowed: bool  # whether it may share an input's memory, so that it can be neither written nor returned

    def __format__(self, _):
        return self.name

    @property
    def ndim(self):
        return len(self.shape)

    @property
    def size(self):
        return math.prod(self.shape)

    @property
    def real(self):
        return self.dtype in FLOATS


class Builder:
    """Every choice is read from the bytes in `choices`, and is the simplest once they run out."""

    def __init__(self, choices):
        self.choices = iter(choices)
        self.legacy, self.large = self.chance(35), self.chance(4)
        self.fills = self.pick([["normal"]] * 4 + [["normal", "ties"], ["normal", "special"], ["special", "ties"]])
        self.most_elements = 400_000 if self.large else 6_000
        self.lines, self.inputs, self.variables = [], [], []
        self.writes = False  # whether it writes to an array that recording would put on the tape, and so protect
        self._scope = dict(NAMES)

    def between(self, low, high):
        return low + next(self.choices, 0) * max(high - low + 1, 0) // 256

    def pick(self, options):
        return options[self.between(0, len(options) - 1)]

    def chance(self, percent):
        return self.between(0, 99) >= 100 - percent

    def size(self):
        return self.pick(LARGE_SIZES if self.large else SMALL_SIZES)

    def shape(self, rank):
        sizes = [self.size() for _ in range(rank)]
        while math.prod(sizes) > self.most_elements // 2:
            sizes[sizes.index(max(sizes))] //= 3
        return tuple(sizes)

    def axis(self, x):
        require(x.ndim)
        return self.between(0, x.ndim - 1)

    def spell(self, numpy_form, legacy_form):
        return legacy_form if self.legacy else numpy_form

    def input(self, shape, dtype, fill=None, **how):
        require(math.prod(shape) <= self.most_elements and (shape or not self.legacy))
        name = f"x{len(self.inputs)}"
        how.setdefault("grad", not self.chance(12))
        self.inputs.append(Input(tuple(shape), dtype, fill or self.pick(self.fills), **how))
        self._scope[name] = (mx.nd if self.legacy else mx.np).array(numpy.zeros(shape, as_dtype(dtype)), dtype=dtype)
        return Variable(name, tuple(shape), dtype, True)

    def weight(self, shape, like, terms=1):
        """A parameter, scaled by a power of two so that a sum of `terms` products stays near one."""
        fill = self.pick(self.fills) if self.chance(20) else "normal"
        return self.input(shape, like.dtype, fill, scale=0.5 ** (terms.bit_length() // 2), captured=not self.chance(25))

    def indexes(self, shape, bound):
        require(bound)
        return self.input(shape, self.pick(["int32", "int64", "float32"]), bound, grad=False)

    def run(self, *lines):
        self.lines += lines
        try:
            exec("\n".join(lines), self._scope)
        except mx.MXNetError:
            raise Unfit from None
        except Exception as error:
            raise BrokenOperator from error

    def let(self, expression, view_of=None):
        name = f"v{len(self.variables)}"
        self.run(f"{name} = {expression}")
        array = self._scope[name]
        require(array.size <= self.most_elements)
        borrowed = view_of is not None and view_of.borrowed
        self.variables.append(Variable(name, array.shape, numpy.dtype(array.dtype).name, borrowed))
        return self.variables[-1]

    def attempt(self, step, x):
        """The step's result, or None, with nothing written, if it is refused."""
        marks = [(items, len(items)) for items in (self.lines, self.inputs, self.variables)]
        try:
            return step(self, x)
        except Unfit:
            for items, length in marks:
                del items[length:]
            return None
