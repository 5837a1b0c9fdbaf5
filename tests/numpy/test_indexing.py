"""Random keys of every form, against NumPy."""

import numpy as np
import pytest

import autodiff as mx
from tests.support import assert_close, compiled, refuses, values


def random_key(random, shape, masks=True):
    """A key that is valid for `shape`, unless its index arrays do not broadcast."""
    key, axis, dots = [], 0, False
    index_shape = tuple(random.integers(0, 4, random.integers(0, 3)))
    while axis < len(shape) and random.random() > 0.1:
        size, form = shape[axis], random.choice(["int", "slice", "slice", "new", "dots", "array", "list", "mask"])
        if form == "new":
            key.append(None)
        elif form == "dots" and not dots:
            key.append(...)
            axis, dots = axis + random.integers(0, len(shape) - axis + 1), len(key)
        elif form == "mask" and masks:
            covered = shape[axis : axis + random.integers(0, 3)]
            key.append(np.asarray(random.random(covered) < 0.6))
            axis += len(covered)
        elif form == "slice" or not size:
            start, stop = (None if random.random() < 0.4 else int(random.integers(-5, 6)) for _ in "ab")
            key.append(slice(start, stop, [None, 1, 2, -1, -3][random.integers(5)]))
            axis += 1
        else:
            index = random.integers(-size, size, () if form == "int" else index_shape[random.integers(0, 2) :])
            key.append(np.asarray(index) if form == "array" or not index.size else index.tolist())
            axis += 1
    return tuple(key + [slice(None)] * (len(shape) - axis) * bool(dots))


def cases(count, seed, masks=True):
    random = np.random.default_rng(seed)
    while count:
        shape = tuple(random.choice([0, 1, 2, 3, 4], random.integers(0, 5), p=[0.04, 0.16, 0.2, 0.3, 0.3]).tolist())
        key = random_key(random, shape, masks)
        try:
            picked = np.empty(shape)[key].shape
        except IndexError:
            continue
        yield values(*shape), key, values(*picked[random.integers(0, len(picked) + 1) :], seed=1)
        count -= 1


def ours(key):
    return tuple(mx.np.array(item) if isinstance(item, np.ndarray) else item for item in key)


def variable(data):
    x = mx.np.array(data)
    x.attach_grad()
    return x


def sources(data, key, new):
    """For each element after `data[key] = new`, its flat position in `new`, or -1."""
    origin = np.full(data.shape, -1)
    origin[key] = np.arange(new.size).reshape(new.shape)
    return origin


def check_read(read, data, key):
    x, expected = variable(data), data[key]
    assert_close(read(mx.np.array(data)), expected)
    with mx.autograd.record():
        result = read(x)
    assert_close(result, expected)
    weights, grad = values(*expected.shape, seed=2), np.zeros_like(data)
    result.backward(mx.np.array(weights))
    np.add.at(grad.reshape(-1), np.arange(data.size).reshape(data.shape)[key], weights)
    assert_close(x.grad, grad)


def check_write(write, data, key, new):
    expected, value = data.copy(), variable(new)
    expected[key] = new
    assert_close(write(mx.np.array(data), mx.np.array(new)), expected)
    with mx.autograd.record():
        result = write(mx.np.array(data), value)
    assert_close(result, expected)
    weights, origin = values(*data.shape, seed=2), sources(data, key, new)
    result.backward(mx.np.array(weights))
    assert_close(value.grad, np.bincount(origin[origin >= 0], weights[origin >= 0], new.size).reshape(new.shape))


def writer(key):
    def write(x, value):
        x = x.copy()
        x[key] = value
        return x

    return write


@pytest.mark.parametrize("convert", [ours, tuple], ids=["our arrays", "NumPy's arrays"])
def test_reading_and_writing_eagerly_and_recorded(convert):
    for data, key, new in cases(200, seed=convert is ours):
        given = convert(key)
        check_read(lambda x: x[given], data, key)  # noqa: B023
        check_write(writer(given), data, key, new)


def test_reading_and_writing_compiled():
    for data, key, new in [*cases(12, seed=2), *cases(12, seed=3, masks=False)]:
        given = key if any(np.asarray(item).dtype == bool for item in key) else ours(key)
        check_read(compiled(lambda x: x[given].copy()), data, key)  # noqa: B023
        check_write(compiled(writer(given)), data, key, new)


def test_filling_under_a_mask_compiles():
    def clamp(x):
        y = x * 2
        y[y < 0] = 0
        return y

    assert_close(compiled(clamp)(mx.np.array(values(3, 4))), np.maximum(2 * values(3, 4), 0))


def test_reading_under_a_computed_mask_runs_eagerly():
    with pytest.raises(mx.MXNetError, match="a boolean index"):
        compiled(lambda x: x[x > 0])(mx.np.array(values(3)))


@pytest.mark.parametrize("dtype", ["float32", "uint8", "int32", "uint64"])
def test_any_dtype_serves_as_an_index(dtype):
    x, index = mx.np.arange(4) * 10, mx.np.array([3, 0], dtype)
    assert x[index].tolist() == [30, 0]
    x[index] = -1
    assert x.tolist() == [-1, 10, 20, -1]


def test_a_write_reads_overlapping_values_first():
    x = mx.np.arange(5)
    x[1:] = x[:-1]
    assert x.tolist() == [0, 0, 1, 2, 3]


@pytest.mark.parametrize(
    ("key", "message"),
    [
        (2, "index 2 is out of range"),
        ((0, -4), "index -4 is out of range"),
        (10**30, "out of range"),
        ((0, 0, 0), "3 indexes do not fit"),
        ((..., ...), "one `...`"),
        ([0, 2], "index 2 is out of range"),
        (([0, 1], [0, 1, 2]), "do not broadcast"),
        (np.ones(3, bool), "does not fit"),
        (0.5, "cannot index"),
        ("a", "cannot index"),
        (slice(0.5, None), "must be integers"),
    ],
)
def test_a_bad_key_raises_and_writes_nothing(key, message):
    x = mx.np.zeros((2, 3))
    for attempt in (lambda x: x[key], lambda x: x.__setitem__(key, 1), compiled(lambda x: x[key] + 1)):
        with refuses(IndexError, message) as caught:
            attempt(x)
        assert isinstance(caught.value, mx.MXNetError)
    assert not x.any()


def test_values_that_do_not_fit_are_refused():
    with refuses(ValueError, r"shape \(2,\) do not broadcast to the \(3,\)"):
        mx.np.zeros((2, 3))[0] = [1, 2]
