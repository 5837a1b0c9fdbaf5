import pytest

import autodiff as mx


def pair(value=1):
    return [mx.nd.full(2, value, ctx=mx.cpu(number)) for number in range(2)]


def test_push_replaces_a_value_by_the_sum_over_devices():
    store, first, out = mx.kv.create(), mx.nd.ones(2), [pair(), pair()]
    store.init([3, "a"], [first, first])
    store.push(3, pair(4))
    store.pull([3, "a"], out=out)
    assert [[array.tolist() for array in arrays] for arrays in out] == [[[8, 8]] * 2, [[1, 1]] * 2]
    assert first.tolist() == [1, 1]


def test_an_optimizer_takes_pushes_as_gradients_and_resumes(tmp_path):
    stores, out = [mx.kvstore.create("device") for _ in range(2)], pair()
    for store in stores:
        store.set_optimizer(mx.optimizer.SGD(learning_rate=0.5, momentum=0.5))
        store.broadcast("w", mx.nd.zeros(2), out)
    stores[0].pushpull("w", pair(), out)
    assert out[1].tolist() == [-1, -1]
    stores[0].save_optimizer_states(tmp_path / "states")
    stores[1].load_optimizer_states(tmp_path / "states")
    stores[1].pushpull("w", pair(), out)
    assert out[1].tolist() == [-1.5, -1.5]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda store: store.push(1, pair()), "Call init"),
        (lambda store: store.init(0, mx.nd.ones(2)), "already"),
        (lambda store: store.push(0, mx.nd.ones(1)), r"\(2,\).*\(1,\)"),
        (lambda store: store.pull(0), "with an array"),
        (lambda store: store.push([0, 1], [pair()]), "as many values"),
    ],
)
def test_bad_calls(call, message):
    store = mx.kv.create()
    store.init(0, mx.nd.ones(2))
    with pytest.raises(mx.MXNetError, match=message):
        call(store)


def test_values_of_several_dtypes_are_summed_before_they_are_rounded():
    store, out = mx.kv.create(), mx.np.zeros(1)
    store.init(0, mx.np.ones(1))
    store.push(0, [mx.np.ones(1, dtype="float16"), mx.np.full(1, 7e4), mx.np.full(1, -7e4)])
    store.pull(0, out)
    assert out.tolist() == [1]
