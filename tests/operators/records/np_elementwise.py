import numpy as np

from tests.operators.record import Call, Record
from tests.support import positive, values

SPECIAL = np.array([np.nan, np.inf, -np.inf, -0.0, 1.5], "float32")
INTEGERS = np.array([-12, -1, 0, 1, 6, 45], "int32")


def within_one(*shape):
    return np.asarray(values(*shape) * np.float32(0.6))


def above_one(*shape):
    return np.asarray(positive(*shape) + 1)


def unary(name, make=values, *more, reference=None, **options):
    samples = [Call(make(3, 7)), Call(make()), Call(make(0, 2)), *more]
    Record(f"np.{name}", reference or getattr(np, name), samples, [(Call("x"), "expected an array")], **options)


def binary(name, make=values, *more, reference=None, **options):
    samples = [
        Call(make(2, 1, 9), make(3, 1, seed=1)),
        Call(x1=make(5), x2=0.7),
        Call(1.3, make(5)),
        Call(make(), make(0, 2)),
        *more,
    ]
    bad = [(Call(make(2, 3), make(4)), r"\(2, 3\).* do not broadcast")]
    ufunc = reference or getattr(np, name)
    Record(f"np.{name}", lambda x1, x2: ufunc(x1, x2), samples, bad, **options)


def on_integers(name, reference=None):
    samples = [Call(INTEGERS[:, None], np.arange(3, dtype="int8")), Call(INTEGERS, 3), Call(6, np.abs(INTEGERS) % 7)]
    Record(f"np.{name}", reference or getattr(np, name), samples, [(Call(values(2), 1), "needs integers")])


for name in ("square", "exp", "expm1", "cbrt", "sin", "cos", "tan", "sinh", "cosh", "tanh", "arctan", "arcsinh"):
    unary(name)
for name in ("degrees", "radians", "rint", "fix"):
    unary(name)
for name in ("negative", "absolute", "sign"):
    unary(name, values, Call(INTEGERS))
for name in ("floor", "ceil", "trunc"):
    unary(name, values, Call(INTEGERS), reference=lambda x, name=name: getattr(np, name)(x).astype(x.dtype))
for name in ("sqrt", "log", "log2", "log10", "log1p"):
    unary(name, positive)
for name in ("arcsin", "arccos", "arctanh"):
    unary(name, within_one)
unary("arccosh", above_one)
unary("reciprocal", values, Call(INTEGERS[INTEGERS != 0]))
for name in ("isnan", "isinf", "isposinf", "isneginf", "isfinite", "logical_not"):
    Record(f"np.{name}", getattr(np, name), [Call(SPECIAL), Call(INTEGERS)], derivatives=0)
Record("np.invert", np.invert, [Call(INTEGERS), Call(INTEGERS > 0)], [(Call(values(2)), "needs integers")])
Record(
    "np.around",
    np.around,
    [Call(values(7), 1), Call(values(7) * 100, -1), Call(INTEGERS, -1), Call(INTEGERS), Call(values())],
    [(Call(values(2), 0.5), "decimals must be an integer")],
)

for name in ("add", "subtract", "multiply", "true_divide", "floor_divide", "mod", "fmod", "maximum", "minimum"):
    binary(name)
for name in ("fmax", "fmin", "copysign", "hypot", "arctan2"):
    binary(name)
binary("logaddexp", values, Call(values(3), values(3)))
binary("power", positive)
binary("ldexp", reference=lambda x, y: x * 2.0**y)
for name in ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"):
    binary(name, derivatives=0)
for name in ("logical_and", "logical_or", "logical_xor"):
    Record(f"np.{name}", getattr(np, name), [Call(SPECIAL[:, None], INTEGERS), Call(INTEGERS, 0.5)], derivatives=0)
for name in ("gcd", "lcm", "bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_left_shift", "bitwise_right_shift"):
    on_integers(name)
binary("nextafter", derivatives=0)
