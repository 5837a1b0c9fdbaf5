"""A random program under a random stack of transforms, against the same stack made of loops and the eager tape."""

import math
import random

import numpy

import autodiff as mx
from autodiff import autograd, np
from autodiff.core.modes import switched
from tests.fuzz.programs.generation import seeded_case

_UNFIT = ("ropout", "batch_norm", "BatchNorm", "astype", "x0[", "x0 +=", "x0 *=")  # effects, and lower precisions
_MOST_ELEMENTS, _MOST_ROWS = 3000, 6


def weights(like):
    return np.array(numpy.cos(numpy.arange(like.size)).reshape(like.shape), "float64")


def weighed(f):
    return lambda x: ((y := f(x)) * weights(y)).sum()


def on_the_tape(y, x):
    """The gradient of a number, which is recorded in turn."""
    return autograd.grad(y + (x * 0).sum(), [x], create_graph=True)[0]


def plain_grad(f):
    def gradient(x):
        own = x * 1
        return on_the_tape(weighed(f)(own), own)

    return gradient


def plain_jvp(f):
    def slope(x):
        own = x * 1
        y = f(own)
        seed = np.zeros_like(y.detach())
        seed.attach_grad()
        return on_the_tape((on_the_tape((y * seed).sum(), own) * weights(x)).sum(), seed)

    return slope


def plain_jacobian(f):
    def rows(x):
        own = x * 1
        y = f(own)
        return np.stack([on_the_tape(item, own) for item in y.reshape(-1)]).reshape(y.shape + x.shape)

    return rows


def ours_vjp(f):
    def gradient(x):
        y, pullback = mx.vjp(f, x)
        return pullback(weights(y))[0]

    return gradient


def head(f):
    return lambda x: f(x).reshape(-1)[:_MOST_ROWS]


# Ours, and the plain one. Each makes a function of one array from another.
TRANSFORMS = {
    "grad": (lambda f: mx.grad(weighed(f)), plain_grad),
    "vjp": (ours_vjp, plain_grad),
    "jvp": (lambda f: lambda x: mx.jvp(f, (x,), (weights(x),))[1], plain_jvp),
    "jacobian": (lambda f: mx.jacobian(head(f)), lambda f: plain_jacobian(head(f))),
    "vmap": (mx.vmap, lambda f: lambda xs: np.stack([f(x) for x in xs])),
    "vmap last": (lambda f: mx.vmap(f, -1, -1), lambda f: lambda xs: np.stack([f(xs[..., at]) for at in range(2)], -1)),
    "jit": (lambda f: mx.jit(f, strict=True), lambda f: f),
    "checkpoint": (mx.checkpoint, lambda f: f),
}
_DERIVATIVES = {"grad", "vjp", "jvp", "jacobian"}


def _run(case, names, side, data):
    """Twice over: the result, and the gradient of its weighted sum for each input."""
    space = mx.nd if dict(case.options).get("legacy") else np
    program, others = case.function(), [space.array(x, dtype=x.dtype) for x in data[1:]]

    def f(x):
        with switched(np_shape=space is np, np_array=space is np):
            y = program(x if space is np else x.as_nd_ndarray(), *others)[0]
        return y.as_np_ndarray().astype("float64")

    for name in names:
        f = TRANSFORMS[name][side](f)
    x, found = np.array(data[0], "float64"), []
    variables = [x, *[other for other in others if other.dtype == "float64"]]
    for _ in range(2 if "jit" in names else 1):
        for variable in variables:
            variable.attach_grad()
        with autograd.record():
            y = f(x)
            total = (y * weights(y)).sum() + (x * 0).sum()
        total.backward()
        found += [y.asnumpy(), *[variable.grad.asnumpy() for variable in variables]]
    return found


def check(seed):
    """Raise unless the two stacks agree. False if this seed's program does not suit them."""
    case, source = seeded_case(seed, "float64"), random.Random(seed)
    names = source.choices([*TRANSFORMS, "jit", "vmap"], k=source.randint(2, 4))
    inputs = [x._replace(fill=x.fill if isinstance(x.fill, int) else "normal") for x in case.inputs]
    shape = inputs[0].shape
    for name in names:
        shape = {"vmap": (2, *shape), "vmap last": (*shape, 2)}.get(name, shape)
    is_wide = all(x.dtype == "float64" or isinstance(x.fill, int) for x in inputs)
    text = "\n".join(case.lines)
    if any(word in text for word in _UNFIT) or not is_wide or sum(x in _DERIVATIVES for x in names) > 2:
        return False
    if not 0 < math.prod(shape) <= _MOST_ELEMENTS or text.endswith("return []"):
        return False
    draw = numpy.random.default_rng(seed)
    data = [x.sample(draw) for x in [inputs[0]._replace(shape=shape), *inputs[1:]]]
    with switched(np_shape=True, np_array=True):
        try:
            expected = _run(case, names, 1, data)
            nearby = _run(case, names, 1, [x * (1 + 1e-13) if x is data[0] else x for x in data])
        except mx.MXNetError:
            return False
        if not all(numpy.isfinite(x).all() and _is_close(x, y) for x, y in zip(expected, nearby, strict=True)):
            return False
        try:
            for position, pair in enumerate(zip(_run(case, names, 0, data), expected, strict=True)):
                assert _is_close(*pair), f"array {position} differs"
        except Exception as error:
            raise AssertionError(f"seed {seed}: {names} of\n{text}\nfor {inputs}") from error
    return True


def _is_close(actual, expected):
    return actual.shape == expected.shape and numpy.allclose(
        actual, expected, 1e-5, 1e-6 * abs(expected).max(initial=1)
    )
