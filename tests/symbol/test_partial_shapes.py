"""Unknown sizes, which are filled in backwards and in part. A size of 0 is unknown; under NumPy shapes, -1 is."""

import pytest

import autodiff as mx
from tests.support import refuses

BOTH = ("a", "b")


def cases(sym):
    """Each graph, with the shapes of its variables `a` and `b` and of its output."""

    def var(name, *shape):
        return sym.var(name, shape=shape or None)

    def meeting(value, *shape):
        return sym.elemwise_add(value, var("other", *shape))

    def dense(x, **options):
        return sym.FullyConnected(x, num_hidden=7, **options)

    def convolved(x, **options):
        return sym.Convolution(x, kernel=(3, 3), num_filter=6, **options)

    return {
        "elementwise": (var("a", 0, 4) + var("b", 3, 0), [(3, 4), (3, 4)], (3, 4)),
        "unary": (meeting(sym.exp(sym.relu(var("a")) * 2), 3, 4), [(3, 4)], (3, 4)),
        "activation": (meeting(sym.Activation(var("a"), "tanh"), 3, 0), [(3, 0)], (3, 0)),
        "broadcast_bias": (sym.broadcast_add(var("a", 0, 4), var("b", 1, 4)), [(0, 4), (1, 4)], (0, 4)),
        "dense": (meeting(dense(var("a", 0, 4)), 5, 0), [(5, 4)], (5, 7)),
        "dense_by_weight": (dense(var("a", 2, 0), weight=var("b", 7, 4)), [(2, 4), (7, 4)], (2, 7)),
        "dense_weight_turned": (dense(var("a", 2, 4), weight=sym.transpose(var("b"))), [(2, 4), (4, 7)], (2, 7)),
        "dense_weight_cast": (dense(var("a", 2, 4), weight=sym.cast(var("b"), "float32")), [(2, 4), (7, 4)], (2, 7)),
        "dense_weight_joined": (
            dense(var("x", 2, 4), weight=sym.concat(var("a", 3, 0), var("b", 0, 0), dim=0)),
            [(3, 4), (4, 4)],
            (2, 7),
        ),
        "convolution": (meeting(convolved(var("a", 0, 2, 0, 0)), 5, 6, 8, 9), [(5, 2, 10, 11)], (5, 6, 8, 9)),
        "strided": (meeting(convolved(var("a", 0, 2, 0, 0), stride=(2, 1)), 5, 6, 8, 9), [(5, 2, 0, 11)], (5, 6, 8, 9)),
        "concat": (meeting(sym.concat(var("a", 0, 4), var("b", 0, 5)), 2, 0), [(2, 4), (2, 5)], (2, 9)),
        "concat_rest": (meeting(sym.concat(var("a", 2, 4), var("b")), 2, 9), [(2, 4), (2, 5)], (2, 9)),
        "concat_open": (meeting(sym.concat(var("a", 2, 0), var("b", 0, 0)), 0, 9), [(2, 0), (2, 0)], (2, 9)),
        "split": (meeting(sym.split(var("a", 0, 0, 0), 3)[1], 4, 5, 2), [(4, 15, 2)], (4, 5, 2)),
        "split_by_11": (meeting(sym.split(var("a", 4, 0), 11)[1], 4, 2), [(4, 22)], (4, 2)),
        "split_squeezed": (meeting(sym.split(var("a", 0, 3), 3, squeeze_axis=True)[1], 5), [(5, 3)], (5,)),
        "transpose": (meeting(sym.transpose(var("a", 0, 3, 0), (2, 0, 1)), 4, 5, 3), [(5, 3, 4)], (4, 5, 3)),
        "transpose_forwards": (sym.transpose(var("a", 0, 3, 8)), [(0, 3, 8)], (8, 3, 0)),
        "reshape_stated": (sym.reshape(var("a", 0, 4), (2, 6)), [(3, 4)], (2, 6)),
        "reshape_codes": (meeting(sym.reshape(var("a", 0, 0, 4), (0, -1)), 5, 12), [(5, 3, 4)], (5, 12)),
        "reshape_rest": (meeting(sym.reshape(var("a", 0, 2), (-1, 11)), 4, 11), [(22, 2)], (4, 11)),
        "dot": (sym.dot(var("a", 2, 0), var("b", 3, 4)), [(2, 3), (3, 4)], (2, 4)),
        "batch_dot": (sym.batch_dot(var("a", 0, 2, 3), var("b", 0, 3, 4)), [(0, 2, 3), (0, 3, 4)], (0, 2, 4)),
        "where": (sym.where(var("x", 2), var("a", 0, 3), var("b")), [(2, 3), (2, 3)], (2, 3)),
    }


@pytest.mark.parametrize("name", cases(mx.sym))
def test_unknown_sizes_follow_from_the_calls_around_them(name):
    graph, inputs, output = cases(mx.sym)[name]
    arguments, outputs, _ = graph.infer_shape_partial()
    found = dict(zip(graph.list_arguments(), arguments, strict=True))
    assert [found[name] for name in BOTH if name in found] == inputs
    assert outputs == [output]


def test_under_numpy_shapes_minus_one_is_unknown(numpy_mode):
    a, b = (mx.sym.var(name).as_np_ndarray() for name in BOTH)
    graph = mx.sym.np.concatenate([a.T, a.T], axis=1) * b
    assert graph.infer_shape_partial(a=(-1, 3), b=(-1, -1)) == ([(-1, 3), (3, -1)], [(3, -1)], [])
    assert graph.infer_shape(a=(-1, 3), b=(3, 8)) == ([(4, 3), (3, 8)], [(3, 8)], [])


def test_what_a_layer_needs_wins_over_what_broadcasting_suggests():
    x, bias = mx.sym.var("x"), mx.sym.var("bias")
    graph = mx.sym.Group([x + mx.sym.exp(bias), mx.sym.FullyConnected(x, bias=bias, num_hidden=4)])
    assert graph.infer_shape(x=(2, 4))[0][:2] == [(2, 4), (4,)]


def test_sizes_that_clash_behind_an_unknown_one_are_refused():
    graph = mx.sym.elemwise_add(mx.sym.FullyConnected(mx.sym.var("a"), num_hidden=7), mx.sym.var("b"))
    with refuses(ValueError, r"shapes \(5, 7\) and \(5, 8\) differ"):
        graph.infer_shape(a=(0, 4), b=(5, 8))
