"""NumPy's own functions on our arrays, and ours that fall back to NumPy."""

import numpy as np
import pytest

import autodiff as mx
from autodiff.numpy.fallback import FALLBACKS
from tests.support import assert_close, compiled, refuses, values

NAMES = {"m": values(3, 4), "v": values(4), "i": np.array([2, 0, 2, 1]), "b": np.array([1, 7], "uint8")}
ARGUMENTS = {
    "m": "corrcoef cov count_nonzero frexp i0 lexsort modf nanargmax nanargmin nancumprod nancumsum nanmax "
    "nanmedian nanmin nanprod nanstd nansum nanvar ptp signbit spacing tril_indices_from unwrap argwhere",
    "v": "histogram_bin_edges poly polyint trim_zeros vander min_scalar_type",
    "v, -v": "allclose array_equal array_equiv correlate divmod heaviside histogram2d isclose polyadd polydiv polymul "
    "polysub",
    "i, i[:2]": "intersect1d isin ix_ setdiff1d setxor1d union1d",
    "m, 1": "argpartition partition nanpercentile nanquantile",
    "i, v": "compress extract",
    "b": "packbits unpackbits",
    "v, i": "float_power",
    "v, i[1::2]": "digitize",
    "i[1::2], v": "searchsorted",
    "i[:2]": "roots",
    "m.T, 2": "histogramdd",
    "i, m": "choose",
    "v, -v, 1": "polyfit",
    "[v > 0], [v]": "select",
    "v, [v > 0], [abs, 3]": "piecewise",
    "sum, 0, m": "apply_along_axis",
    "lambda x, axis: x.sum(axis), m, [0]": "apply_over_axes",
    "'int8', 'uint8'": "promote_types",
}
CALLS = {name: (f"{name}({given})",) * 2 for given, names in ARGUMENTS.items() for name in names.split()}
CALLS |= {
    "in1d": ("in1d(m, m[0])", "isin(m, m[0]).ravel()"),
    "msort": ("msort(m)", "sort(m, 0)"),
    "trapz": ("trapz(m, dx=2)", "trapezoid(m, dx=2)"),
}


def our_names():
    return {name: mx.np.array(data) for name, data in NAMES.items()}


def assert_same(actual, expected):
    if isinstance(expected, list | tuple):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, np.ndarray | np.floating):
        assert type(actual) is mx.np.ndarray
        assert_close(actual, expected)
    else:
        assert actual == expected


@pytest.mark.parametrize("name", FALLBACKS)
def test_a_fallback_gives_numpys_values(name):
    ours, numpys = CALLS[name]
    assert_same(eval(f"np.{ours}", {"np": mx.np} | our_names()), eval(f"np.{numpys}", {"np": np} | NAMES))


@pytest.mark.parametrize("function", [mx.np.nansum, mx.np.nancumprod, np.nancumprod, np.exp2, np.add.accumulate])
def test_a_fallback_says_so_only_when_asked_for_a_gradient(function):
    x = mx.np.array(values(3))
    x.attach_grad()
    with mx.autograd.record():
        blocked, free = function(x).sum() + x.sum(), function(x.detach()).sum() + x[mx.np.signbit(x)].sum()
    free.backward()
    assert_close(x.grad, values(3) < 0)
    with refuses(NotImplementedError, "falls back to NumPy, so it has no gradient"):
        blocked.backward()


def test_a_fallback_names_itself_in_errors():
    with pytest.raises(mx.MXNetError, match=r"calls np\.cov, which falls back to NumPy"):
        compiled(mx.np.cov)(mx.np.ones(3))
    with pytest.raises(mx.MXNetError, match=r"np\.vander: .*one-dimensional"):
        mx.np.vander(mx.np.ones((2, 2)))


def test_numpys_functions_keep_gradients_and_compile():
    def loss(x):
        joined = np.concatenate([np.sin(x), np.float64(2) * x, values(3) * x])
        return np.sum(joined) + np.add.reduce(np.where(np.float32(0) < x, x, 0))

    for form in (loss, compiled(loss)):
        x = mx.np.array(values(3, seed=1))
        x.attach_grad()
        with mx.autograd.record():
            y = form(x)
        y.backward()
        assert y.dtype == "float32"
        assert_close(x.grad, np.cos(values(3, seed=1)) + 2 + values(3) + (values(3, seed=1) > 0))


@pytest.mark.parametrize(
    "call",
    [
        "sum(m, where=m > 0)", "diff(v, prepend=1)", "add(i, 1, dtype='float64')", "multiply.outer(v, v)", "sinc(v)",
        "sort(m, 0, 'stable')", "take(v, i + 4, 0, None, 'wrap')", "reshape(m, (4, 3), order='F')", "left_shift(i, 1)",
        "percentile(v, 40, method='hazen')", "histogram(m, 'auto')", "histogram(v, 2, weights=v)", "shape(m)",
        "linalg.norm(m)", "maximum.reduce(m)", "divmod(v, 0.3)", "copy(m, 'F')", "ravel(m, 'F')",
        "linspace(v, v + 1, 3)", "pad(v, 1, 'mean')", "full_like(m, v)", "var(m, ddof=0.5)", "fft.fftshift(v)",
        "clip(v, min=0)", "zeros_like(m, shape=2)", "roll(m, i[:2], (0, 1))",
    ],
)  # fmt: skip
def test_numpys_functions_give_numpys_values(call):
    assert_same(eval(f"np.{call}", {"np": np} | our_names()), eval(f"np.{call}", {"np": np} | NAMES))


def test_numpy_writes_to_its_own_arrays_and_to_ours():
    total, x = np.zeros(3), mx.np.array([1, 2, 3])
    total += x
    assert (type(total), total.tolist()) == (np.ndarray, [1, 2, 3])
    np.add.at(x, [0, 0], 1)
    np.negative(x, out=x, where=np.array([False, True, False]))
    assert x.tolist() == [3, -2, 3]
    with refuses(ValueError, "read-only"):
        np.copyto(x, 0)


def test_complex_results_stay_numpys():
    assert np.fft.fft(mx.np.ones(2)).tolist() == [2, 0]


@pytest.mark.filterwarnings("error")
def test_numpy_is_silent_on_a_legacy_array_that_loses_no_gradient():
    x = mx.nd.array(values(3))
    x.attach_grad()
    with mx.autograd.record():
        assert not np.isnan(x).any() and np.asarray(x).shape == (3,)
        y = np.sum(values(3) * x)
    y.backward()
    assert_close(x.grad, values(3))
