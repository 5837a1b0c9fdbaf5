"""A program as plain data: its lines, its inputs and how it is called. It prints as a test that runs as it stands."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy

import autodiff as mx
from autodiff.core.dtypes import as_dtype, is_float

NAMES = {"np": mx.np, "npx": mx.npx, "nd": mx.nd, "amp": mx.amp}  # what a program's lines may use


class Input(NamedTuple):
    shape: tuple
    dtype: str = "float32"
    fill: str | int = "normal"  # or "ties", "special", "positive", or a bound for indexes
    scale: float = 1
    captured: bool = False  # read from outside, as a parameter is
    grad: bool = True

    def __repr__(self):
        changed = [f", {k}={getattr(self, k)!r}" for k, v in self._field_defaults.items() if getattr(self, k) != v]
        return f"Input({self.shape}{''.join(changed)})"

    def resized(self, old, new):
        return self._replace(shape=tuple(new if size == old else size for size in self.shape))

    def sample(self, random):
        dtype = as_dtype(self.dtype)
        if isinstance(self.fill, int):
            return numpy.asarray(random.integers(self.fill, size=self.shape), dtype)
        if dtype.kind == "b":
            return numpy.asarray(random.random(self.shape) < 0.5)
        if is_float(dtype):
            data = random.standard_normal(self.shape)
            data = {"ties": numpy.round(data * 2) / 2, "positive": abs(data) + 0.5}.get(self.fill, data) * self.scale
            specials = [numpy.nan, numpy.inf, -numpy.inf, 0.0, -0.0, 100, -100]
        else:
            data = random.integers(0 if dtype.kind == "u" else -9, 10, self.shape)
            specials = [numpy.iinfo(dtype).min, numpy.iinfo(dtype).max, 0]
        data = numpy.asarray(data, dtype)
        if self.fill == "special" and data.size:
            count = random.integers(1, 4)  # few, or every sum would be NaN
            data.flat[random.integers(data.size, size=count)] = random.choice(numpy.array(specials, dtype), count)
        return data


@dataclass(frozen=True, repr=False)
class Case:
    lines: tuple  # the body of a function of x0, x1 and so on
    inputs: tuple
    options: tuple  # pairs, the keywords of `check`

    def definition(self):
        arguments = ", ".join(f"x{at}" for at in range(len(self.inputs)))
        return [f"def forward({arguments}):", *[f"    {line}" for line in self.lines]]

    def function(self):
        scope = dict(NAMES)
        exec("\n".join(self.definition()), scope)
        return scope["forward"]

    def __repr__(self):
        options = "".join(f", {key}={value!r}" for key, value in self.options)
        body = [*self.definition(), "", f"check(forward, {list(self.inputs)}{options})"]
        imports = ["from autodiff import amp, nd, np, npx", "from tests.fuzz.programs.checking import Input, check"]
        return "\n".join([*imports, "", "def test_case():", *[f"    {line}".rstrip() for line in body]])
