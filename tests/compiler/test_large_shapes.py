"""Shapes that are large enough for several tiles, passes and threads, in float32 against NumPy in float64."""

import numpy as np
import pytest

from autodiff import nd
from autodiff import primitives as P
from autodiff.backends.cpu.kernels.descriptions import ProductForm
from autodiff.backends.cpu.lowering import panel_products, winograd
from autodiff.backends.cpu.runtime.target import current_target
from autodiff.core.device_arrays import HOST
from autodiff.engine.differentiable_program import seeded_gradients
from autodiff.ir.interpreter import Interpreter
from autodiff.ir.program import Program
from tests.support import assert_close, compiled


def check(function, *shapes, tolerance=None):
    random = np.random.default_rng(0)
    arrays = [random.normal(size=shape).astype("float32") for shape in shapes]
    results = []
    for dtype in map(np.dtype, ("float32", "float64")):
        program = Program.trace(lambda *inputs: [function(*inputs)], [P.Spec(x.shape, dtype) for x in arrays])
        seeds, grads = seeded_gradients(program, (True,) * len(arrays), (0,))
        joint = Program([*program.inputs, *seeds], [*program.outputs, *grads.values()])
        given = [x.astype(dtype) for x in (*arrays, np.random.default_rng(1).normal(size=seeds[0].shape))]
        results.append(HOST.compile(joint).run(given) if dtype == "float32" else Interpreter(joint)(given))
    for actual, expected in zip(*results, strict=True):
        assert_close(actual, expected, tolerance)


@pytest.mark.parametrize(
    ("rows", "depth", "columns"),
    [(1, 700, 130), (3, 5, 1000), (301, 610, 275), (20, 4100, 9), (4100, 20, 33), (70, 1, 70)],
)
def test_products(rows, depth, columns):
    check(P.linear, (rows, depth), (columns, depth))


@pytest.mark.parametrize("tile", panel_products._TILES[current_target().registers])
def test_each_register_tile(tile, monkeypatch):
    def form(rows, columns, dtype):
        return ProductForm(dtype, current_target().vector_bytes // dtype.itemsize, *tile)

    for module in (panel_products, winograd):
        monkeypatch.setattr(module, "choose_form", form)
    monkeypatch.setattr(winograd, "best_tile", lambda *_: 2)
    check(P.linear, (67, 530), (275, 530))
    check(lambda x, w: P.convolve(x, w, [P.Window(3, 1, 1, 1)] * 2), (3, 19, 7, 13), (53, 19, 3, 3))


def test_attention():
    def attend(q, k, v):
        q, k, v = (P.swapaxes(x, 1, 2) for x in (q, k, v))
        return P.swapaxes(P.matmul(P.softmax(P.matmul(q, P.swapaxes(k, 2, 3)) / 4, -1), v), 1, 2)

    check(attend, *[(3, 50, 4, 24)] * 3)


@pytest.mark.parametrize(
    ("image", "filters", "window", "groups"),
    [
        ((4, 3, 30, 21), 20, P.Window(5, 2, 2, 2), 1),
        ((5, 40, 13, 17), 40, P.Window(3, 1, 1, 1), 40),
        ((3, 48, 9, 20), 36, P.Window(3, 2, 1, 1), 2),
        ((9, 33, 16, 16), 70, P.Window(1), 1),
        ((2, 4, 6, 9, 8), 18, P.Window(2, 1, 1, 0, 2), 1),
    ],
)
def test_convolution_normalisation_and_pooling(image, filters, window, groups):
    rank = len(image) - 2

    def stage(x, w):
        y = P.convolve(x, w, [window] * rank, groups)
        return P.sum_pool(P.tanh(P.standardize(y, [0, *range(2, y.ndim)], 1e-5)[0]), [P.Window(3, 2, 1, 1)] * rank)

    check(stage, image, (filters, image[1] // groups, *[window.size] * rank))


@pytest.mark.parametrize("tile", [2, 4])
@pytest.mark.parametrize(
    ("image", "filters", "padding"), [((2, 32, 8, 8), 32, 1), ((3, 19, 7, 13), 21, 0), ((1, 16, 5, 3), 40, 2)]
)
def test_winograd(image, filters, padding, tile, monkeypatch):
    monkeypatch.setattr(winograd, "best_tile", lambda *_: tile)
    check(lambda x, w: P.convolve(x, w, [P.Window(3, 1, padding, padding)] * 2), image, (filters, image[1], 3, 3))


def test_embedding_gradient_with_repeated_rows():
    index = P.constant(np.random.default_rng(0).integers(50, size=(40, 30)))
    check(lambda table: P.take(table, P.as_index(index, 50), 0), (50, 203))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int8", "bool"])
@pytest.mark.parametrize("shape", [(3, 17, 49), (1, 130, 67), (2, 16, 64)])
def test_squares_are_transposed_up_to_the_edges(shape, dtype):
    x, y = (np.random.default_rng(seed).integers(-2, 3, shape).astype(dtype) for seed in range(2))
    y = y.swapaxes(1, 2).copy()
    program = Program.trace(lambda a, b: [P.swapaxes(a, 1, 2) * b], [P.Spec(z.shape, z.dtype) for z in (x, y)])
    np.testing.assert_array_equal(HOST.compile(program).run([x, y])[0], x.swapaxes(1, 2) * y)


def test_transposing_copy():
    check(lambda x: P.transpose(x, (2, 0, 1)) * 2, (37, 90, 101))


def test_a_long_chain_of_views():
    def trimmed(x):
        for _ in range(1100):
            x = x[1:]
        return x * 2

    assert compiled(lambda x: trimmed(x + 1))(nd.arange(1102)).tolist() == [2202, 2204]
