import numpy as np

from tests.operators.record import Call, Record
from tests.support import positive, values


def unary(name, make=values):
    Record(
        f"np.{name}",
        getattr(np, name),
        [Call(make(3, 7)), Call(make()), Call(make(0, 2))],
        [(Call("x"), "expected an array")],
    )


def binary(name, make=values, derivatives=2):
    samples = [
        Call(make(2, 1, 9), make(3, 1, seed=1)),
        Call(make(5), 0.7),
        Call(1.3, make(5)),
        Call(make(), make(0, 2)),
    ]
    bad = [(Call(make(2, 3), make(4)), r"\(2, 3\).* do not broadcast")]
    Record(f"np.{name}", getattr(np, name), samples, bad, derivatives=derivatives)


for name in ("negative", "absolute", "square", "exp", "tanh"):
    unary(name)
for name in ("sqrt", "log"):
    unary(name, positive)
for name in ("add", "subtract", "multiply", "true_divide", "floor_divide", "mod", "maximum", "minimum"):
    binary(name)
binary("power", positive)
for name in ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"):
    binary(name, derivatives=0)

Record("np.where", np.where, [Call(values(2, 3) > 0, values(2, 3, seed=1), values(3, seed=2))])
