"""Steps of array code. Each takes the builder and a variable, writes some lines and gives its result."""

from tests.fuzz.programs.builder import FLOATS, INTEGERS, require

_IN_BOTH = "tanh exp abs square negative sign sqrt log log1p expm1 sin cos floor ceil rint trunc reciprocal arctan"
_WITH_NUMBERS = ["{} * 2", "{} + 1", "1 - {}", "{} / 4", "{} ** 2", "{} * 0.75 - 0.5", "2 / {}", "{} % 3", "{} * 0"]


def unary(b, x):
    if b.chance(35):
        return b.let(b.pick(_WITH_NUMBERS).format(x))
    if b.chance(25):
        return b.let(f"{b.spell('npx', 'nd')}.{b.pick(['relu', 'sigmoid', 'erf', 'softsign'])}({x})")
    if b.chance(10):
        return b.let(f"{x}.clip({b.pick([0, -1])}, 1)")
    return b.let(f"{b.spell('np', 'nd')}.{b.pick(_IN_BOTH.split())}({x})")


def partner(b, x):
    """A variable that broadcasts to the shape of `x`: an earlier one, which is then shared, or a new input."""
    if b.chance(45):
        fitting = [
            y
            for y in b.variables
            if y.ndim <= x.ndim and all(m in (1, n) for m, n in zip(y.shape[::-1], x.shape[::-1], strict=False))
        ]
        return b.pick(fitting or [x])
    shape = [1 if b.chance(25) else size for size in x.shape[b.between(0, x.ndim - b.legacy) if b.chance(40) else 0 :]]
    return b.input(shape, b.pick(FLOATS + INTEGERS) if b.chance(6) else x.dtype, captured=b.chance(30))


def binary(b, x):
    y = partner(b, x)
    x, y = (y, x) if b.chance(30) else (x, y)
    if b.chance(15):
        return b.let(f"{b.spell('np', 'nd')}.{b.pick(['maximum', 'minimum'])}({x}, {y})")
    signs = ["+", "*", "-", "+", "*", "/"]
    if b.chance(10 if x.real else 50):
        signs = ["<", ">=", "==", "!=", "%", "//", "**"] if x.real else ["%", "//", "&", "|", "^", "<<", ">>", "<"]
    sign = b.pick(signs)
    require(not b.legacy or sign not in ("//", "&", "|", "^", "<<", ">>"))
    return b.let(f"{x} {sign} {y}")


def select(b, x):
    y = partner(b, x)
    other = b.spell(y.name, f"{y} + nd.zeros_like({x})")
    return b.let(f"{b.spell('np', 'nd')}.where({x} > {y}, {x} * 2, {other})")


def convert(b, x):
    dtype = b.pick(FLOATS + FLOATS + INTEGERS)
    if x.real and dtype in INTEGERS[:-1]:  # C leaves the result open for NaN and for numbers out of range
        space = b.spell("np", "nd")
        x = b.let(f"{space}.where({x} == {x}, ({x} * 4).clip(0, 100), {space}.zeros_like({x}))")
    return b.let(f"{x}.astype({dtype!r})")


def reduce(b, x):
    axes = tuple(axis for axis in range(x.ndim) if b.chance(30)) or b.axis(x)
    name = b.pick(["sum", "mean", "max", "sum", "min", b.spell("var", "norm")])
    return b.let(f"{x}.{name}(axis={None if b.chance(8) else axes}, keepdims={b.chance(50)})")


def along_axis(b, x):
    axis, name = b.axis(x), b.pick(["argmax", "argmin", "prod", "cumsum", "sort", "flip"])
    require(name != "prod" or x.shape[axis] <= 5)  # a long product leaves the range in one order and not in another
    return b.let(f"{b.spell('np', 'nd')}.{name}({x}, axis={axis})", x)


def centre(b, x):
    """A reduction that is broadcast back over its source."""
    total = b.let(f"{x}.{b.pick(['mean', 'max', 'sum'])}(axis={b.axis(x)}, keepdims=True)")
    return b.let(f"{x} {b.pick('-*/')} {total}")


def transpose(b, x):
    require(x.ndim > 1)
    left = list(range(x.ndim))[::-1]
    return b.let(f"{x}.transpose({tuple(left.pop(b.between(0, len(left) - 1)) for _ in x.shape)})", x)


def reshape(b, x):
    edge = b.axis(x)
    forms = [f"(-1, *{x}.shape[{edge + 1}:])", f"(*{x}.shape[:{edge}], -1)", f"{x}.shape[::-1]", "(-1, 2)"]
    forms += [f"(*{x}.shape[:{edge}], 2, -1)", f"(*{x}.shape[:{edge}], 1, *{x}.shape[{edge}:])"]
    return b.let(f"{x}.reshape({b.pick(forms + ['(0, -1)', '(-3, -2)'] * b.legacy)})", x)


def _key(b, x):
    parts = [":", "1:", ":-1", "::2", "::-1", "0", "-1", "1:3", "1::3", ":", "-2::-2", "2:2"]
    return ", ".join(b.pick(parts) for _ in range(b.axis(x) + 1))


def index(b, x):
    return b.let(f"{x}[{_key(b, x)}]", x)


def repeat(b, x):
    space, count = b.spell("np", "nd"), b.pick([2, 3, 9])
    forms = [
        f"{space}.broadcast_to({space}.expand_dims({x}, 0), ({count}, *{x}.shape))",
        f"{space}.repeat({x}, {count}, axis={b.axis(x)})",
        f"{space}.tile({x}, (2, 1))",
    ]
    return b.let(b.pick(forms), x)


def pad(b, x):
    mode = b.pick(["constant", "constant", "edge", "reflect"])
    widths = [(0, 0) if b.legacy and axis < 2 else (b.between(0, 2), b.between(0, 1)) for axis in range(x.ndim)]
    return b.let(b.spell(f"np.pad({x}, {widths}, {mode!r})", f"nd.pad({x}, {mode!r}, {sum(widths, ())})"), x)


def join(b, x):
    same = [y for y in b.variables if y.shape == x.shape]
    others = [b.pick(same) if same and b.chance(60) else b.input(x.shape, x.dtype) for _ in range(b.between(1, 2))]
    parts, axis = ", ".join(y.name for y in [*others, x]), b.axis(x)
    if b.chance(30):
        return b.let(b.spell(f"np.stack([{parts}], {axis})", f"nd.stack({parts}, axis={axis})"))
    return b.let(b.spell(f"np.concatenate([{parts}], {axis})", f"nd.concat({parts}, dim={axis})"))


def gate(b, x):
    axis = b.axis(x)
    b.run(f"left, right = {b.spell('np', 'nd')}.split({x}, 2, axis={axis})")
    return b.let(b.spell("np.tanh(left) * npx.sigmoid(right)", "nd.tanh(left) * nd.sigmoid(right)"))


def update(b, x):
    """Writes go to a new array, since writing to an input makes a block run eagerly."""
    target = b.let(b.pick([f"{x} + 1", f"{x}.copy()", f"{b.spell('np', 'nd')}.zeros_like({x})"]))
    for _ in range(b.between(1, 2)):
        key = _key(b, x)
        part = b.let(f"{x}[{key}]", x)
        value = b.pick([f"{part} * 2", "3", part.name, None]) or partner(b, part).name
        forms = [
            [f"{target}[{key}] = {value}"],
            [f"{target}[{key}] {b.pick('+-')}= {value}"],
            [f"view = {target}[{key}]", f"view += {value}"],
            [f"{target} {b.pick('+*-')}= {x}"],
            [f"{target}[1:] = {target}[:-1]"],
            [f"{target}.reshape(-1)[::2] = 0"],
        ]
        b.run(*b.pick(forms))
    b.writes = True
    return target


def write_beside_a_copy(b, x):
    """A transpose, a reshape or a slice, and then writes to it and to its source."""
    source = b.let(f"{x} + 1")
    copy = b.pick([transpose, reshape, index])(b, source)
    for _ in range(b.between(1, 2)):
        target = b.pick([source, copy])
        b.run(b.pick([f"{target} *= 2", f"{target}[{_key(b, target)}] = 3"]))
    b.writes = True
    return b.let(f"{copy} - {source}.max()")


def take(b, x):
    axis = b.axis(x)
    if b.chance(35):
        chosen = b.indexes(x.shape[:axis] + x.shape[axis + 1 :], x.shape[axis])
        return b.let(f"{b.spell('npx', 'nd')}.pick({x}, {chosen}, axis={axis})")
    mode = b.pick(["clip", "wrap", "raise"])
    chosen = b.indexes(b.shape(b.between(1, 2)), x.shape[axis] + (mode != "raise" or b.chance(10)))
    return b.let(f"{b.spell('np', 'nd')}.take({x}, {chosen}, axis={axis}, mode={mode!r})")


def scatter(b, x):
    require(x.ndim)
    chosen = b.input((b.size(),), "int32", x.shape[0] or 1, grad=False)
    target = b.let(f"{x}.copy()")
    b.run(f"{target}[{chosen}] {b.pick(['=', '+='])} {b.input(chosen.shape + x.shape[1:], x.dtype)}")
    b.writes = True
    return target


def other_dialect(b, x):
    there, back = b.spell(("nd", "np"), ("np", "nd"))
    return b.let(f"{there}.square({x}.as_{there}_ndarray()).as_{back}_ndarray()")


def detach(b, x):
    return b.let(f"{x} * {b.spell('npx', 'nd')}.stop_gradient({partner(b, x)})")
