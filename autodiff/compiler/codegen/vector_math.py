"""exp, log, log1p, tanh and erf on vectors of float32 or float64, and gcd. LLVM would call libm lane by lane.

Signed zeros, denormals, infinities and NaN come out as they do from libm.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from autodiff.compiler.codegen.emitter import I1
from autodiff.core.dtypes import FLOAT32, FLOAT64, INT32, INT64, DType

if TYPE_CHECKING:
    from autodiff.compiler.codegen.lanes import Lanes

# From tools/fit_erf.py: erf(x) / x - 1 in x * x below 1, and log(erfc(x)) + x * x about the middle of the rest.
_ERF_NEAR_32 = (
    0.12837916584835093, -0.37612626666720334, 0.11283594715160218, -0.026854212010626412,
    0.005189087423433974, -0.000801686428716587, 7.875875062685488e-05,
)  # fmt: skip
_ERF_FAR_32 = (
    -1.5568152727272644, -0.3526806742244872, 0.05610629638934928, -0.010858541642896825,
    0.0021653035491625196, -0.00042012252354128946, 7.729137615384619e-05, -1.3315014397316908e-05,
    1.6371514145936436e-06,
)  # fmt: skip
_ERF_NEAR_64 = (
    0.1283791670955126, -0.3761263890318375, 0.11283791670954879, -0.026866170645076792,
    0.0052239776248180145, -0.000854832698083379, 0.0001205533111164271, -1.4925595266831182e-05,
    1.6461000484121368e-06, -1.6350312701054695e-07, 1.4659775274047436e-08, -1.1372848856791674e-09,
    5.957176147748911e-11,
)  # fmt: skip
_ERF_FAR_64 = (
    -1.8624374021481738, -0.2660995883651909, 0.033246945257769805, -0.005225658221939779,
    0.0008736873236415942, -0.00014729777490261452, 2.4386373534475317e-05, -3.889557144393423e-06,
    5.8561435112871e-07, -8.069305060922853e-08, 9.531650439650468e-09, -7.748776971735734e-10,
    -2.4788397031956076e-11, 3.064168664981868e-11, -9.186651402375236e-12, 2.059317816854362e-12,
    -3.9188849552855423e-13, 6.603494035332496e-14, -9.354075961535602e-15, 7.182960675389331e-16,
    4.3126996638058e-17, 8.490652774900766e-19, 1.1648629082553336e-18, -3.953335511132447e-18,
    1.0310709046843767e-18, -2.890052807773236e-20, -1.0284737418701037e-20,
)  # fmt: skip


class _Format(NamedTuple):
    bits: DType
    mantissa: int
    bias: int
    ln2_high: float  # so short that its product with an exponent is exact
    ln2_low: float
    exp_terms: int
    log_terms: int
    erf_limit: float  # where erf rounds to 1
    erf_near: Sequence[float]
    erf_far: Sequence[float]


_FORMATS = {
    FLOAT32: _Format(INT32, 23, 127, 0.693359375, -2.1219444005469057e-04, 7, 4, 4.0, _ERF_NEAR_32, _ERF_FAR_32),
    FLOAT64: _Format(
        INT64, 52, 1023, 0.6931471803691238, 1.9082149292705877e-10, 13, 10, 6.0, _ERF_NEAR_64, _ERF_FAR_64
    ),
}


def _polynomial(x: Lanes, coefficients: Sequence[float]) -> Lanes:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total.fma(x, coefficient)
    return total


def _at_most(x: Lanes, bound: float) -> Lanes:
    return (x > bound).select(bound, x)  # keeps NaN


def _reduced_exp(x: Lanes) -> tuple[Lanes, Lanes]:
    """The integer n and the small p for which exp(x) = 2**n * (1 + p)."""
    form = _FORMATS[x.dtype]
    shifter = x.like(1.5 * 2.0**form.mantissa)  # adding it rounds to an integer, which lands in the low bits
    shifted = x.fma(1 / math.log(2), shifter)
    n = shifted - shifter
    rest = n.fma(-form.ln2_low, n.fma(-form.ln2_high, x))
    tail = _polynomial(rest, [1 / math.factorial(k) for k in range(2, form.exp_terms + 1)])
    return shifted.view(form.bits) - shifter.view(form.bits), (rest * rest).fma(tail, rest)


def _two_to(n: Lanes, dtype: DType) -> Lanes:
    return ((n + _FORMATS[dtype].bias) << _FORMATS[dtype].mantissa).view(dtype)


def _exp(x: Lanes) -> Lanes:
    form = _FORMATS[x.dtype]
    lowest = -(form.bias + form.mantissa + 1) * math.log(2)
    vanishes = x < lowest  # computing 0 through denormals would be slow on some CPUs
    n, p = _reduced_exp(_at_most(vanishes.select(0, x), (form.bias + 2) * math.log(2)))
    half = n >> 1  # scaling in two steps reaches denormals and infinity
    scale = _two_to(half, x.dtype)
    return vanishes.select(0, p.fma(scale, scale) * _two_to(n - half, x.dtype))


def _log(x: Lanes) -> Lanes:
    form = _FORMATS[x.dtype]
    tiny = x < float(np.finfo(x.dtype).tiny)
    root_half = x.like(math.sqrt(0.5)).view(form.bits)
    bits = tiny.select(x * 2.0**form.mantissa, x).view(form.bits) - root_half
    exponent = (bits >> form.mantissa).cast(INT32).cast(x.dtype) - tiny.select(x.like(form.mantissa), 0)
    f = ((bits & (2**form.mantissa - 1)) + root_half).view(x.dtype) - 1  # 1 + f lies between sqrt(1/2) and sqrt(2)
    s = f / (2 + f)
    half_square = 0.5 * f * f
    series = s * s * _polynomial(s * s, [2 / (2 * k + 3) for k in range(form.log_terms)])
    result = exponent.fma(form.ln2_high, f - (half_square - s.fma(half_square + series, exponent * form.ln2_low)))
    return (x > 0).select((x < math.inf).select(result, x), x.equals(0).select(x.like(-math.inf), math.nan))


def _log1p(x: Lanes) -> Lanes:
    total = 1 + x
    lost = (x - (total - 1)) / total  # what rounding 1 + x dropped
    return total.equals(1).select(x, _log(total) + lost.equals(lost).select(lost, 0))


def _tanh(x: Lanes) -> Lanes:
    n, p = _reduced_exp(2 * _at_most(abs(x), 20))
    scale = _two_to(n, x.dtype)
    grown = p.fma(scale, scale - 1)  # exp(2|x|) - 1, without cancellation
    return (grown / (grown + 2)).call("copysign", x)


def _erf(x: Lanes) -> Lanes:
    form = _FORMATS[x.dtype]
    size = _at_most(abs(x), form.erf_limit)
    near = size.fma(_polynomial(size * size, form.erf_near), size)
    n, p = _reduced_exp(size.fma(-size, _polynomial(size - (1 + form.erf_limit) / 2, form.erf_far)))
    scale = _two_to(n, x.dtype)
    return (size >= 1).select(1 - p.fma(scale, scale), near).call("copysign", x)


def gcd(x: Lanes, y: Lanes) -> Lanes:
    """Euclid's algorithm on the sizes of integers. It repeats until every lane is done."""
    e = x.emitter
    unsigned = np.dtype(f"u{x.dtype.itemsize}")
    starts = [abs(x).cast(unsigned), abs(y).cast(unsigned)]
    before = e.block
    head = e.append_basic_block()
    after = e.append_basic_block()
    e.branch(head)
    e.position_at_end(head)
    kept, divisor = (start.new(e.phi(start.value.type)) for start in starts)
    following = [divisor.equals(0).select(kept, divisor), kept.call("fmod", divisor)]  # the remainder by 0 is 0
    for carried, start, later in zip((kept, divisor), starts, following, strict=True):
        carried.value.add_incoming(start.value, before)
        carried.value.add_incoming(later.value, head)
    done = e.named(f"llvm.vector.reduce.and.v{x.width}i1", I1, [following[1].equals(0).value])
    e.cbranch(done, after, head)
    e.position_at_end(after)
    return following[0].cast(x.dtype)


FUNCTIONS: dict[str, Callable[[Lanes], Lanes]] = {"exp": _exp, "log": _log, "log1p": _log1p, "tanh": _tanh, "erf": _erf}
