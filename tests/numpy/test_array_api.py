"""`x.__array_namespace__()` against `array-api-strict`, and under libraries that are written for the standard."""

import inspect

import numpy as np
import pytest

import autodiff as mx
from tests.support import assert_close, compiled, eager_and_compiled, gradients, refuses, values

strict = pytest.importorskip("array_api_strict")
xp = mx.np.ones(1).__array_namespace__()

SQUARE = values(3, 3) + 3 * np.eye(3, dtype="float32")
DATA = {
    "x": values(2, 3),
    "y": values(3, seed=1, dtype="float64"),
    "s": SQUARE @ SQUARE.T,
    "z": values(2, 3, seed=2) + 1j * values(2, 3, seed=3),
    "h": (SQUARE + 1j * values(3, 3)) @ (SQUARE + 1j * values(3, 3)).conj().T,
    "i": np.array([[100, -2, 100], [7, 0, 100]], "int8"),
    "u": np.array([2, 0, 1], "uint8"),
    "k": np.array([2, 0, 1]),
    "b": values(2, 3) > 0,
    "odd": np.float32([np.nan, -0.0, np.inf, np.nan, -2.5]),
}
ANALYTIC = "acos acosh asin asinh atan atanh cos cosh exp expm1 log log1p log2 log10 reciprocal sin sinh sqrt tan tanh"
# Each function is called with each of the arguments, which semicolons divide.
CALLS = {
    ANALYTIC: "x; z",
    "abs conj negative positive real round sign square isfinite isinf isnan": "odd; z; i",
    "ceil floor trunc": "odd; i",
    "imag": "z",
    "signbit": "odd",
    "bitwise_invert logical_not": "b",
    "add subtract multiply equal not_equal": "x, y; i, u; 2, i; z, y; z, z[:1, :]; x, 2j; 1.5, z",
    "divide pow": "abs(x), y; z, z[:1, :]; z, 2; x, 1j; z * 0, 2",
    "atan2 copysign hypot logaddexp nextafter": "x, y; x, 0.5",
    "floor_divide remainder maximum minimum less less_equal greater greater_equal": "x, y; i, 3",
    "bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift": "i, u",
    "logical_and logical_or logical_xor": "b, True; b, ~b",
    "all any count_nonzero": "i; b, axis=0, keepdims=True; z",
    "argmax argmin max min": "i; x, axis=1, keepdims=True",
    "sum prod": "i; u; z, axis=1; x, axis=(0, 1), dtype=float64, keepdims=True; i, dtype=int8",
    "cumulative_sum cumulative_prod": "u; z, axis=0, include_initial=True; i, axis=1, dtype=int16",
    "mean": "x, axis=0; z",
    "std var": "x; x, axis=1, correction=0.5, keepdims=True",
    "sort argsort": "i; i, axis=0, descending=True",
    "unique_all unique_counts unique_inverse nonzero": "i; odd; z",
    "unique_values": "k * 0",
    "searchsorted": "sort(y), astype(x, float64); k, k, side='right', sorter=argsort(k)",
    "where": "b, x, y; b, i, 1; b, 0.5, x; b, z, x; b, b, True; b, 1j, z",
    "clip": "x; i, min=0; x, -0.5, abs(x[:1, :]); x, max=0.5",
    "diff": "i; z, n=2; x, axis=0, prepend=x, append=x",
    "take": "y, k; z, -k, axis=1",
    "take_along_axis": "z, stack([k, k]); x, k[None, :] % 2, axis=0",
    "asarray": "True; [[20240101]]; x, dtype=float64; z, copy=True; [1, 2.5], dtype=float32; [1j], dtype=complex64",
    "astype": "x, int32; i, bool; x, complex128; z, complex128",
    "arange": "3; 1, 2, 0.25, dtype=float32; 5, step=2, dtype=uint8",
    "linspace": "0, 1, 4, dtype=float32, endpoint=False; 0, 1j, 3, dtype=complex128",
    "eye": "2, 3, k=1, dtype=int8; 2, dtype=complex64",
    "full": "(2,), 3; 2, True; (1, 2), 1j, dtype=complex64; (), 2, dtype=complex128",
    "zeros ones": "(2, 0), dtype=int8; 2, dtype=complex64",
    "zeros_like ones_like": "z; i; x, dtype=bool",
    "full_like": "z, 2j; i, 3",
    "from_dlpack": "x; i, copy=True",
    "meshgrid": "y, y[:2]; k, k[:2], indexing='ij'",
    "tril triu": "s; h, k=1",
    "broadcast_arrays": "z, k",
    "broadcast_to": "z, (2, 2, 3)",
    "concat stack": "[x, z]; (i, i), axis=-1",
    "expand_dims": "z, axis=-1",
    "flip": "x; z, axis=1",
    "moveaxis": "z, 0, 1",
    "permute_dims": "z, (1, 0)",
    "repeat": "z, 2; x, k, axis=1",
    "reshape": "z, (-1,); x, (3, 2), copy=True; x, shape=(6,), copy=False",
    "roll": "z, 1; x, (1, 2), axis=(0, 1)",
    "squeeze": "z[:1, :], axis=0",
    "tile": "z, (2, 1, 2)",
    "unstack": "x; z, axis=1",
    "matmul linalg.matmul": "x, y; z, h; x, h",
    "matrix_transpose linalg.matrix_transpose linalg.diagonal linalg.trace": "i; z",
    "tensordot linalg.tensordot": "x, s, axes=1; z, z; z, h, axes=((1,), (0,))",
    "vecdot linalg.vecdot linalg.cross": "x, y; z, h[:2, :], axis=-1",
    "linalg.outer": "y, y; z[0, :], y",
    "linalg.cholesky": "s; h, upper=True",
    "linalg.det linalg.eigvalsh linalg.inv linalg.slogdet": "s; h",
    "linalg.matrix_norm linalg.vector_norm": "x; z, ord=1, keepdims=True",
    "linalg.matrix_power": "s, -2; h, 2",
    "linalg.matrix_rank linalg.pinv": "x; z; x, rtol=0.9",
    "linalg.solve": "s, y; stack([s] * 3), s; h, z.T",
    "linalg.qr": "x.T; z; x.T, mode='complete'",
    "linalg.svdvals": "x; z",
    "fft.fft fft.ifft fft.irfft fft.hfft": "z; z, n=5, axis=0, norm='ortho'; z, n=2, norm='forward'",
    "fft.rfft fft.ihfft": "y; x, n=4, axis=0, norm='forward'",
    "fft.fftn fft.ifftn fft.irfftn": "z; z, s=(2, 3), axes=(1, 0), norm='ortho'",
    "fft.rfftn": "x; x, s=(4,), axes=(0,)",
    "fft.fftshift fft.ifftshift": "z; x, axes=1",
    "fft.fftfreq fft.rfftfreq": "5, d=0.5, dtype=float32",
    "isdtype": "int8, 'integral'; complex64, ('real floating', bool); float32, 'numeric'",
    "can_cast": "int8, int16; float64, complex64; x, complex64",
    "result_type": "i, uint8; z, float64; x, 1j; i, 1",
}
# Those whose signs are arbitrary, and what is no plain call.
EXPRESSIONS = """
[abs(part) for part in linalg.eigh(s)]; linalg.eigh(h).eigenvalues; linalg.qr(x).R; linalg.slogdet(s).logabsdet
[abs(part) for part in linalg.svd(x, full_matrices=False)]; abs(linalg.svd(x).Vh); linalg.svd(z).S
unique_all(i).inverse_indices; unique_counts(i).counts; empty((2, 1)).shape; empty_like(z).dtype
float(finfo(complex64).eps); iinfo(u).max; complex(z[0, 1]); complex(y[0]); z[b]; z.mT; -z @ h; x.to_device(x.device)
"""


@pytest.fixture(autouse=True)
def same_version():
    with strict.ArrayAPIStrictFlags(api_version="2024.12"), np.errstate(all="ignore"):
        yield


def evaluate(expression, namespace):
    names = {name: getattr(namespace, name) for name in dir(xp) if hasattr(namespace, name) and name[0] != "_"}
    return eval(expression, names | {name: namespace.asarray(data.copy()) for name, data in DATA.items()})


def assert_same(ours, expected):
    if isinstance(expected, list | tuple):
        for pair in zip(ours, expected, strict=True):
            assert_same(*pair)
    elif hasattr(expected, "__array_namespace__"):
        expected = np.from_dlpack(expected)
        assert (ours.__array_namespace__(), ours.dtype, ours.shape) == (xp, expected.dtype, expected.shape)
        np.testing.assert_allclose(ours.asnumpy(), expected, rtol=2e-5, atol=2e-6)
    elif isinstance(expected, type(strict.float32)):
        assert getattr(strict, ours.name) == expected
    else:
        assert ours == expected


@pytest.mark.parametrize("names", CALLS, ids=lambda names: names.split()[0])
def test_functions_agree_with_the_reference(names):
    for call in [f"{name}({arguments.strip()})" for name in names.split() for arguments in CALLS[names].split(";")]:
        print(call)  # shown if it fails
        assert_same(evaluate(call, xp), evaluate(call, strict))


def test_expressions_agree_with_the_reference():
    for expression in EXPRESSIONS.strip().replace("\n", ";").split(";"):
        print(expression)
        assert_same(evaluate(expression.strip(), xp), evaluate(expression.strip(), strict))


def test_every_name_of_the_standard_is_there_and_compared():
    compared = " ".join(CALLS).split()
    later = {"broadcast_shapes", "isin", "linalg.eig", "linalg.eigvals"}  # than 2024.12
    for prefix, ours, reference in (
        ("", xp, strict),
        ("linalg.", xp.linalg, strict.linalg),
        ("fft.", xp.fft, strict.fft),
    ):
        for name in reference.__all__:
            if "strict" in name.lower() or name in ("Device", "__version__") or prefix + name in later:
                continue
            assert hasattr(ours, name)
            if inspect.isfunction(getattr(reference, name)) and name[0] != "_":
                assert prefix + name in compared or f"{prefix}{name}(" in EXPRESSIONS


def test_versions_defaults_and_copies():
    x, info = xp.asarray([1.5, 2]), xp.__array_namespace_info__()
    assert x.__array_namespace__(api_version="2024.12").__array_api_version__ == "2024.12"
    with refuses(ValueError, "'2025.12' is not supported"):
        x.__array_namespace__(api_version="2025.12")
    defaults = info.default_dtypes()
    assert [x.dtype, xp.asarray(1j).dtype] == [defaults["real floating"], defaults["complex floating"]]
    assert list(info.dtypes(kind="complex floating")) == ["complex64", "complex128"]
    assert info.default_device() == x.device == info.devices()[0]
    z = xp.astype(x, xp.complex64)
    view = xp.reshape(z, (2, 1), copy=False)
    view *= 1j
    assert (x.tolist(), z.tolist()) == ([1.5, 2], [1.5j, 2j])
    with refuses(ValueError, "must be copied"):
        xp.asarray(x, dtype=xp.complex64, copy=False)


@pytest.mark.parametrize("name", ANALYTIC.split())
def test_gradients_pass_through_a_complex_function(name):
    def size(module, x):
        result = getattr(module, name)(x * (0.6 + 0.3j) + 0.2j)
        return result.real + 2 * result.imag

    x = values(3, dtype="float64")
    _, slope = gradients(lambda x: size(xp, x), x)
    assert_close(slope, (size(np, x + 1e-6) - size(np, x - 1e-6)) / 2e-6, 1e-6)


def test_complex_arrays_pass_into_and_out_of_compiled_code():
    z = DATA["z"]
    assert_close(compiled(lambda z: xp.exp(z) / z)(xp.asarray(z)), np.exp(z) / z, 1e-5)
    assert_close(mx.np.vdot(xp.asarray(z), xp.asarray(z)), np.vdot(z, z), 1e-5)


@pytest.mark.parametrize(
    "expression", ["z < 1", "sort(z)", "astype(z, float32)", "fft.rfft(z)", "x.__setitem__(0, z[0])"]
)
def test_no_imaginary_part_is_dropped(expression):
    with refuses(Exception, "complex|imaginary|real"):
        evaluate(expression, xp)


@eager_and_compiled
def test_einops_keeps_gradients(form):
    einops = pytest.importorskip("einops.array_api")

    def pooled(x):
        return einops.reduce(einops.rearrange(x, "b (h d) -> h b d", h=2), "h b d -> d h", "sum")

    x = values(3, 4)
    result, slope = gradients(form(lambda x: pooled(x * x)), x)
    assert_close(result, (x * x).sum(0).reshape(2, 2).T)
    assert_close(slope, 2 * x)
