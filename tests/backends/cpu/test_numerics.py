"""Every elementwise kernel form against its NumPy meaning, on the awkward values of every dtype."""

import itertools
import math

import numpy as np
import pytest
import scipy.special

from autodiff import primitives as P
from autodiff.compiler.steps import HostCall
from autodiff.core.device_arrays import HOST, moved_to
from autodiff.core.devices import current_device
from autodiff.core.dtypes import NUMPY_DTYPES, bfloat16, float_info, is_float
from autodiff.ir.interpreter import Interpreter
from autodiff.ir.program import Program
from autodiff.primitives.special_functions import erfinv
from tests.support import TOLERANCE

SUPPORTED = [*NUMPY_DTYPES, bfloat16()]
# Passes put these in only where they give the answer of what they replace. They exist once the compiler is imported.
MADE_BY_PASSES = ("multiply_add", "at_least", "at_most")


def program_of(function, arrays):
    return Program.trace(function, [P.Spec(x.shape, x.dtype) for x in arrays])


def run(function, *arrays):
    """The results on the default device."""
    backend = current_device()._backend
    plan = backend.compile(program_of(function, arrays))
    assert not any(isinstance(step, HostCall) for step in plan.forward_table.steps)
    return [moved_to(HOST, y) for y in plan.run([moved_to(backend, x) for x in arrays])]


def awkward(dtype):
    if dtype.kind == "b":
        return np.array([False, True] * 3)
    if is_float(dtype):
        info = float_info(dtype)
        sizes = [0, info.smallest_subnormal, info.tiny, 0.3, 0.5, 1, 1.5, 2, 7, 100, info.max, np.inf, np.nan]
        return np.array([sign * size for size in sizes for sign in (1, -1)], dtype)
    info = np.iinfo(dtype)
    return np.array([0, 1, 2, 3, 7, 8 * dtype.itemsize, info.max, info.min, *([-1, -2, -7] if info.min else [])], dtype)


@pytest.mark.parametrize("dtype", SUPPORTED, ids=str)
def test_elementwise_kernels_match_numpy(dtype):
    x, y = (np.ascontiguousarray(axis) for axis in np.array(list(itertools.product(awkward(dtype), repeat=2))).T)
    x, y = np.append(x, x[:1]), np.append(y, y[:1])  # an odd length reaches the one-lane loop
    chosen = {}
    for name, primitive in P.PRIMITIVES.items():
        if isinstance(primitive, P.Elementwise) and not primitive.name.startswith(("power", *MADE_BY_PASSES)):
            real, whole = primitive.domain == "real", primitive.domain in ("integer", "bits")
            if not (whole if is_float(dtype) else real):
                evaluate = primitive.evaluate
                chosen[name] = (primitive, getattr(evaluate, "nin", None) or evaluate.__code__.co_argcount)

    def function(*inputs):
        return [primitive(*inputs[:count]) for primitive, count in chosen.values()]

    expected = Interpreter(program_of(function, (x, y)))([x, y])
    for name, actual, wanted in zip(chosen, run(function, x, y), expected, strict=True):
        tiny = float(float_info(dtype).tiny) if is_float(dtype) else 0
        if is_float(wanted.dtype):
            assert actual.dtype == wanted.dtype
            wide = [array.astype("float64") for array in (actual, wanted)]
            np.testing.assert_allclose(*wide, rtol=TOLERANCE[wanted.dtype.name], atol=tiny, err_msg=name)
            if name not in ("maximum", "minimum", "relu"):  # NumPy lets either zero win
                zeros = (wanted == 0) & (actual == 0)
                np.testing.assert_array_equal(np.signbit(actual[zeros]), np.signbit(wanted[zeros]), err_msg=name)
        else:
            np.testing.assert_array_equal(actual, wanted, err_msg=name, strict=True)


def test_floored_quotients_that_have_one_bit_after_the_point_match_numpy():
    random = np.random.default_rng(0)
    y = random.uniform(-9, 9, 5000).astype("float32")
    x = (y * random.uniform(2**21, 2**24, 5000)).astype("float32")
    np.testing.assert_array_equal(run(lambda x, y: [x // y], x, y)[0], x // y)


@pytest.mark.parametrize("source", SUPPORTED, ids=str)
def test_casts_match_numpy(source):
    data = np.array([0, 0.4, 1, 1.6, 2.5, 99.9, 127, 3, 5] * 2, source) if is_float(source) else awkward(source)
    for target, actual in zip(SUPPORTED, run(lambda x: [P.cast(x, t) for t in SUPPORTED], data), strict=True):
        with np.errstate(all="ignore"):
            np.testing.assert_array_equal(actual, data.astype(target), strict=True)


def test_float16_converts_exactly():
    halves = np.arange(2**16, dtype="uint16").view("float16")
    with np.errstate(all="ignore"):
        wide = halves.astype("float32")
        middles = (wide[:-1] + wide[1:]) / 2
        floats = np.concatenate(
            [middles, np.nextafter(middles, 0), np.nextafter(middles, 1e9), np.float32([65520, 1e9])]
        )
        np.testing.assert_array_equal(run(lambda x: [P.cast(x, wide.dtype)], halves)[0], wide)
        np.testing.assert_array_equal(run(lambda x: [P.cast(x, halves.dtype)], floats)[0], floats.astype("float16"))


def test_bfloat16_converts_exactly():
    halves = np.arange(2**16, dtype="uint16").view(bfloat16())
    words = np.arange(2**16, dtype="uint32") << 16
    floats = np.concatenate([words + low for low in (0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF)]).view("float32")
    np.testing.assert_array_equal(run(lambda x: [P.cast(x, floats.dtype)], halves)[0].view("uint32"), words)
    (found,) = run(lambda x: [P.cast(x, halves.dtype)], floats)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(found.astype("float32"), floats.astype(halves.dtype).astype("float32"))


def wide_erf(x):
    """erf in long double, from the series whose terms are all positive."""
    term = total = np.clip(x, -7, 7)
    square = term * term
    for n in range(1, 200):
        term = term * 2 * square / (2 * n + 1)
        total = total + term
    return total * np.exp(-square) / np.sqrt(np.arctan(np.longdouble(1)))


# The bounds in ulps that docs/hybridize.md states.
VECTOR_MATH = {
    "exp": (np.exp, 1.5),
    "log": (np.log, 1),
    "log1p": (np.log1p, 1.5),
    "tanh": (np.tanh, 3),
    "erf": (wide_erf, 1.5),
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", VECTOR_MATH)
def test_vector_maths_error_in_ulps(name, dtype):
    if dtype == "float64" and np.finfo(np.longdouble).eps == float_info(dtype).eps:
        pytest.skip("there is no wider float to compare with")
    (reference, bound), random, info = VECTOR_MATH[name], np.random.default_rng(0), float_info(dtype)
    everywhere = random.integers(256, size=20_000 * info.bits // 8, dtype="uint8").view(dtype)
    reach = 1.2 * math.log(info.max)
    x = np.concatenate(
        [everywhere, awkward(np.dtype(dtype)), *[random.uniform(-r, r, 20_000) for r in (1, 6, reach)]], dtype=dtype
    )
    (actual,) = run(lambda x: [getattr(P, name)(x)], x)
    with np.errstate(all="ignore"):
        exact = reference(x.astype(np.longdouble))
        rounded = exact.astype(dtype)
        ordinary = np.isfinite(rounded) & (rounded != 0)
        assert (abs(actual - exact) / np.spacing(abs(rounded)))[ordinary].max() <= bound
    np.testing.assert_array_equal(actual[~ordinary], rounded[~ordinary])
    assert (np.signbit(actual) == np.signbit(rounded))[rounded == 0].all()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_digamma_and_its_derivatives_match_scipy(dtype):
    random = np.random.default_rng(0)
    x = [awkward(np.dtype(dtype)), random.uniform(-30, 30, 2000), 10 ** random.uniform(-8, 30, 500)]
    x, orders = np.concatenate(x, dtype=dtype), range(4)
    found = run(lambda x: [P.PRIMITIVES["polygamma"](x, order=order) for order in orders], x)
    for order, actual in zip(orders, found, strict=True):
        with np.errstate(all="ignore"):
            wanted = scipy.special.polygamma(order, x.astype("float64")).astype(dtype)
        tolerance = 1e-7 if dtype == "float32" else 1e-11
        np.testing.assert_allclose(actual, wanted, 2 * tolerance, tolerance, err_msg=order)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_erfinv_matches_scipy_near_0_and_1(dtype):
    small = 10 ** np.random.default_rng(0).uniform(-17, 0, 2000)
    x = np.concatenate([small, small - 1, np.linspace(-1, 1, 999)], dtype=dtype)
    (actual,) = run(lambda x: [erfinv(x)], x)
    np.testing.assert_allclose(actual, scipy.special.erfinv(x.astype("float64")), 4 * float_info(dtype).eps)


def test_gcd_and_lcm_of_large_integers_match_numpy():
    x, y = np.random.default_rng(0).integers(-(2**40), 2**40, (2, 999)) * np.arange(999)
    np.testing.assert_array_equal(run(lambda x, y: [P.gcd(x, y), P.lcm(x, y)], x, y), [np.gcd(x, y), np.lcm(x, y)])


def test_the_reference_erf_is_right():
    x = np.linspace(-6, 6, 99)
    np.testing.assert_allclose(wide_erf(x.astype(np.longdouble)).astype("float64"), scipy.special.erf(x), rtol=1e-14)


@pytest.mark.parametrize(("shape", "axis"), [((2**25,), 0), ((2**24, 2), 0), ((2**20, 32), 0), ((3, 2**22 + 1), 1)])
def test_long_float32_sums_stay_accurate(shape, axis):
    def function(x):
        return [P.reduce_sum(P.broadcast_to(x, shape), axis)]

    x = np.full(shape[-1:] if len(shape) > 1 else (), 0.1, "float32")
    for (total,) in (run(function, x), Interpreter(program_of(function, [x]))([x])):
        np.testing.assert_allclose(total, shape[axis] * float(np.float32(0.1)), rtol=1e-5)
