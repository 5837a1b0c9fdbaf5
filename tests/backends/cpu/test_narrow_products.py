"""Products of bytes and of bfloat16: with this CPU's instructions, with emulations of others', and with none."""

import numpy as np
import pytest

from autodiff import primitives as P
from autodiff.backends.cpu.backend import CPU_BACKEND
from autodiff.backends.cpu.kernels.descriptions import ProductForm
from autodiff.backends.cpu.kernels.multipliers import BFLOAT16_DOTS, INTEGER_DOTS, dot_product
from autodiff.backends.cpu.lowering import assembly, narrow_products
from autodiff.backends.cpu.runtime import linker
from autodiff.backends.cpu.runtime.target import Target, current_target
from autodiff.compiler import pipeline
from autodiff.compiler.codegen.llvm import llvm_binding, lock
from autodiff.core.device_arrays import HOST
from autodiff.core.dtypes import FLOAT32, bfloat16
from autodiff.ir.interpreter import Interpreter
from autodiff.ir.program import Program
from tests.support.dot_products import EMULATED, emulate

KINDS = [
    *[(way, a, "int8") for way in ("native", "vpdpbusd", "sdot") for a in ("uint8", "int8")],
    *[(way, "bfloat16", "bfloat16") for way in ("native", "vdpbf16ps", "bfdot")],
    ("none", "uint8", "int8"),
    ("none", "float32", "int8"),
    ("none", "float32", "bfloat16"),
]
every_kind = pytest.mark.parametrize("way, a_dtype, b_dtype", KINDS, indirect=["way"])


@pytest.fixture
def way(request, monkeypatch):
    if request.param != "native":
        emulate(monkeypatch, *{request.param} & {*EMULATED})
    return request.param


def whole_numbers(shape, dtype, seed=0):
    """Small enough that every sum here is exact in float32, in any order."""
    low = 0 if dtype == "uint8" else -128
    return np.random.default_rng(seed).integers(low, low + 256, shape).astype(bfloat16() if "bf" in dtype else dtype)


def run(function, *arrays):
    """The compiled result of `function` on widened arrays, and the instruction that each narrow product has."""
    specs = [P.Spec(x.shape, x.dtype) for x in arrays]
    program = Program.trace(lambda *inputs: [function(*[P.cast(x, FLOAT32) for x in inputs])], specs)
    (result,) = HOST.compile(program).run(list(arrays))
    expanded = pipeline.optimize(program, CPU_BACKEND.products)
    np.testing.assert_allclose(Interpreter(expanded)(arrays)[0], result, rtol=1e-5, atol=1e-4)
    steps = [x for x in expanded.steps if x.primitive is narrow_products.NARROW_PRODUCT]
    return result, [x.params["form"].multiplier.intrinsic for x in steps]


def instruction(way, b_dtype):
    native = dot_product(current_target(), b_dtype == "int8")
    return {"native": native and native.intrinsic, "none": None}.get(way, way)


@every_kind
@pytest.mark.parametrize("depth", [36, 7])
def test_a_matrix_product_is_exact_in_any_layout(way, a_dtype, b_dtype, depth):
    a, b = whole_numbers((2, 13, depth), a_dtype), whole_numbers((2, depth, 37), b_dtype, 1)
    expected = a.astype("int64") @ b.astype("int64")
    turned_a, turned_b = (np.ascontiguousarray(x.swapaxes(1, 2)) for x in (a, b))
    for x, left, y, right in [(a, "nik", b, "nkj"), (turned_a, "nki", turned_b, "njk")]:
        found, used = run(lambda x, y: P.contract(x, left, y, right, "nij"), x, y)  # noqa: B023
        np.testing.assert_array_equal(found, expected)
        assert used == [instruction(way, b_dtype)]


@every_kind
@pytest.mark.parametrize("channels", [8, 3])
def test_a_padded_convolution_is_exact(way, a_dtype, b_dtype, channels):
    x, w = whole_numbers((1, channels, 13), a_dtype), whole_numbers((37, channels, 3), b_dtype, 1)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x.astype("int64"), [(0, 0), (0, 0), (1, 1)]), 3, 2)
    found, used = run(lambda x, w: P.convolve(x, w, [P.Window(3, 1, 1, 1)]), x, w)
    np.testing.assert_array_equal(found, np.einsum("ncpt,fct->nfp", windows, w.astype("int64")))
    assert used == [instruction(way, b_dtype)]


@pytest.mark.parametrize("way", ["native", "vpdpbusd", "sdot"], indirect=True)
def test_extreme_bytes_neither_saturate_nor_overflow(way):
    depth = 140_000  # whose sums pass 2**32
    a, b = np.full((13, depth), 255, "uint8"), np.repeat(np.int8([[-128], [127]] * 8), depth, 1)
    found, _ = run(P.linear, a, b)
    np.testing.assert_allclose(found, np.tile(np.array([-128, 127]) * 255 * depth, (13, 8)), rtol=1e-5)


@pytest.mark.parametrize("way", ["vpdpbusd"], indirect=True)
def test_one_row_is_widened(way):
    a, b = whole_numbers((1, 70), "uint8"), whole_numbers((20, 70), "int8", 1)
    found, used = run(P.linear, a, b)
    np.testing.assert_array_equal(found, a.astype("int64") @ b.T)
    assert way not in used


@pytest.mark.parametrize("way", ["native", "vdpbf16ps", "bfdot"], indirect=True)
def test_bfloat16_is_summed_in_float32_and_keeps_infinities(way):
    a, b = (np.random.default_rng(seed).normal(1, 1, (13, 700)).astype(bfloat16()) for seed in (0, 1))
    a[0, 3], a[1, 4] = np.inf, np.nan
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(run(P.linear, a, b)[0], a.astype("float64") @ b.astype("float64").T, rtol=1e-5)


@pytest.mark.parametrize(
    "cpu, vector_bytes, feature, mnemonic",
    [
        ("x86-64-v4", 64, "avx512vnni", "vpdpbusd"),
        ("x86-64-v3", 32, "avxvnni", "vpdpbusd"),
        ("x86-64-v4", 64, "avx512bf16", "vdpbf16ps"),
        ("x86-64-v4", 64, "avx512bw", "vpmaddwd"),
        ("x86-64-v3", 32, "avx2", "vpmaddwd"),
        ("x86-64", 16, "sse2", "pmaddwd"),
        ("generic", 16, "dotprod", "sdot"),
        ("generic", 16, "bf16", "bfdot"),
    ],
)
def test_each_instruction_is_chosen_for_its_cpu_and_assembles(cpu, vector_bytes, feature, mnemonic):
    target = Target(f"{'aarch64' if cpu == 'generic' else 'x86_64'}-linux-gnu", cpu, f"+{feature}", vector_bytes, 16)
    multiplier = dot_product(target, "bf" not in feature)
    assert multiplier == (INTEGER_DOTS | BFLOAT16_DOTS)[vector_bytes, feature]
    source = assembly.kernel_source(ProductForm(FLOAT32, vector_bytes // 4, 2, 2, multiplier=multiplier))
    with lock:
        assert linker._machine(target).emit_assembly(llvm_binding().parse_assembly(source)).count(mnemonic) >= 4
    assert linker.machine_code(source, target)


@every_kind
def test_rows_that_start_inside_a_word(way, a_dtype, b_dtype):
    a, b = whole_numbers((5, 8), a_dtype), whole_numbers((8, 65), b_dtype, seed=1)
    result, _ = run(lambda a, b: P.matmul(a, P.slice_axis(b, 1, 1, 65)), a, b)
    np.testing.assert_array_equal(result, a.astype("float32") @ b[:, 1:].astype("float32"))
