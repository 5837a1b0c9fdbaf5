import numpy as np
from scipy import special

from tests.operators.record import Call, Record
from tests.support import positive, values


def within_one(*shape):
    return np.asarray(values(*shape) / 2)


def above_one(*shape):
    return np.asarray(positive(*shape) + 1)


def unary(name, reference=None, make=values, derivatives=2):
    reference = reference or getattr(special if name.startswith(("erf", "gamma", "digamma")) else np, name)
    samples = [Call(make(2, 5)), Call(make()), Call(make(0, 2))]
    Record(f"nd.{name}", reference, samples, [(Call("x"), "expected an array")], derivatives=derivatives)


for name in ["abs", "arcsinh", "arctan", "cbrt", "cos", "cosh", "degrees", "erf"]:
    unary(name)
for name in ["exp", "expm1", "negative", "radians", "reciprocal", "sign", "sin"]:
    unary(name)
for name in ["sinh", "square", "tanh", "floor", "ceil", "trunc", "fix"]:
    unary(name)
for name in ["sqrt", "log", "log2", "log10", "log1p", "gamma", "gammaln", "digamma"]:
    unary(name, make=positive)
for name in ["arcsin", "arccos", "arctanh", "erfinv", "tan"]:
    unary(name, make=within_one)
unary("arccosh", make=above_one)
unary("rsqrt", lambda x: x**-0.5, positive)
unary("rcbrt", lambda x: 1 / np.cbrt(x))
unary("relu", lambda x: np.maximum(x, 0))
unary("sigmoid", special.expit)
unary("log_sigmoid", special.log_expit)
unary("softsign", lambda x: x / (1 + abs(x)))
unary("mish", lambda x: x * np.tanh(np.logaddexp(x, 0)))

HALVES = np.array([-2.5, -1.5, -0.5, -0.4, 0.49999997, 0.5, 1.5, 2.5, 2.6, np.inf], "float32")
INTEGERS = np.array([-7, 0, 2**30 + 1], "int32")
for name, reference in {
    "round": lambda x: np.sign(x) * np.floor(abs(x) + 0.5),
    "rint": lambda x: np.ceil(x - 0.5),
    "logical_not": lambda x: (x == 0) * 1.0,
}.items():
    Record(f"nd.{name}", lambda x, f=reference: f(x).astype(x.dtype), [Call(HALVES), Call(INTEGERS)], derivatives=0)

Record(
    "nd.hard_sigmoid",
    lambda x, alpha=0.2, beta=0.5: np.clip(alpha * x + beta, 0, 1),
    [Call(values(2, 5)), Call(values(2, 5), alpha=0.9, beta=0.4)],
)
Record(
    "nd.clip",
    lambda x, a_min, a_max: np.clip(x.astype("float64"), a_min, a_max).astype(x.dtype),
    [Call(values(2, 5), -0.7, 0.9), Call(INTEGERS, -1.5, np.inf), Call(np.arange(4, dtype="uint8"), -1, 2)],
    [(Call(values(2), 0), "a_max is missing")],
)
Record(
    "nd.add_n",
    lambda *xs: sum(xs),
    [Call(values(2, 5), values(2, 5, seed=1), values(2, 5, seed=2)), Call(values(0))],
    [(Call(values(2), values(1)), "differ"), (Call(values(2), num_args=2), "num_args is 2")],
)


def binary(name, reference, same_shapes, make=values, derivatives=2):
    def as_floats(x, y):
        return reference(x, y) * 1.0

    samples = [
        Call(make(2, 1, 5), make(3, 1, seed=1)),
        Call(make(5), 0.7),
        Call(1.3, make(5)),
        Call(make(), make(0, 2)),
    ]
    if not derivatives:
        samples.append(Call(np.array([0, 0, 1, 2, 2], "float32"), np.array([0, 1, 1, 0, 3], "float32")))
    bad = [(Call(make(2, 3), make(4)), r"\(2, 3\).* do not broadcast")]
    Record(f"nd.{name}", as_floats, samples, bad, derivatives=derivatives)
    Record(
        f"nd.{same_shapes}" if same_shapes.startswith("elemwise") else f"nd._internal.{same_shapes}",
        as_floats,
        [Call(make(5), make(5, seed=1))],
        [(Call(make(5), make(1)), r"\(5,\) and \(1,\) differ.*use broadcast_")],
        derivatives=derivatives,
    )


binary("add", np.add, "elemwise_add")
binary("subtract", np.subtract, "elemwise_sub")
binary("multiply", np.multiply, "elemwise_mul")
binary("divide", np.divide, "elemwise_div")
binary("modulo", np.mod, "_mod")
binary("power", np.power, "_power", positive)
for name in ("maximum", "minimum", "hypot"):
    binary(name, getattr(np, name), f"_{name}")
for name in ["equal", "not_equal", "lesser", "lesser_equal", "greater", "greater_equal"]:
    binary(name, getattr(np, name.replace("lesser", "less")), f"_{name}", derivatives=0)
for name in ["logical_and", "logical_or", "logical_xor"]:
    binary(name, getattr(np, name), f"_{name}", derivatives=0)
