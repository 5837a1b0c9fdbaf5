"""Random lines of eager code, which must do the same on the short paths and with lazy copies as without them."""

import contextlib
import random
import warnings

import numpy

import autodiff as mx
from autodiff import amp, autograd, profiler
from autodiff.core.modes import switched
from autodiff.engine.tape import is_live
from autodiff.engine.tape_walks import entries_behind
from tests.support.eager_paths import general_paths, small_copies_lazy

_KEYS = [":", ":", "1:", ":-1", "::2", "::-1", "0", "-1", "1", "1:3", "-2::-2", "2:2", "None", "...", "7"]
_SURROUNDINGS = {
    "plain": contextlib.nullcontext,
    "profiled": profiler.Profile,
    "checked": autograd.detect_anomaly,
    "autocast": lambda: amp.autocast("float16"),
}


class Session:
    """A scope in which lines run, and all that they showed."""

    def __init__(self, legacy):
        self.seen = []
        self.scope = {"F": mx.nd if legacy else mx.np, "mx": mx, "autograd": autograd, "numpy": numpy}
        self.scope |= {"look": self.look, "new": self.new}

    def new(self, seed, shape, dtype):
        return self.scope["F"].array(numpy.random.default_rng(seed).normal(0, 2, shape), dtype=dtype)

    def look(self, *arrays):
        self.seen += [(type(x).__name__, x if x is None else x.asnumpy()) for x in arrays]

    def run(self, line):
        try:
            exec(line, self.scope)
        except mx.MXNetError as error:
            self.seen.append((f"{type(error).__name__}: {error}", None))

    def arrays(self):
        return {name: x for name, x in self.scope.items() if isinstance(x, mx.nd.NDArray | mx.np.ndarray)}

    def finish(self):
        for name, x in self.arrays().items():
            tape = [(entry.operator.name, entry.attrs) for entry in entries_behind(x)]
            self.seen.append((f"{name}: {x._aliased=}, {tape=}", None))
            self.look(x, x.grad)
        heads = [name for name, x in self.arrays().items() if is_live(x._link)]
        seeds = ", ".join(f"new({at}, {name}.shape, {name}.dtype)" for at, name in enumerate(heads))
        self.run(f"autograd.backward([{', '.join(heads)}], [{seeds}])" if heads else "")
        self.look(*[x.grad for x in self.arrays().values()])
        return self.seen


class Writer:
    """Chooses each line by the arrays that the lines so far have left."""

    def __init__(self, choices, session, legacy):
        self.pick, self.chance = choices.choice, lambda share: choices.random() < share
        self.choices, self.session, self.legacy = choices, session, legacy
        self.dtype = self.pick(["float32"] * 5 + ["float64"] * 3 + ["float16", "int32"])
        self.has_products = self.chance(0.5)
        self.records = self.pick([0, 0.6, 0.95, 0.95])
        self.count = 0

    def name(self):
        self.count += 1
        return f"v{self.count}"

    def some(self, fits=lambda _: True):
        arrays = self.session.arrays()
        names = [name for name, x in arrays.items() if fits(x) and x.size < 500] or [*arrays]
        name = self.pick(names[-2:] if self.chance(0.5) else names)
        return name, arrays[name]

    def source(self):
        shape = tuple(self.pick([1, 2, 3, 3, 4, 4, 9]) for _ in range(self.pick([1, 2, 2, 2, 3, 3])))
        name, attached = self.name(), self.dtype != "int32" and self.chance(0.6)
        made = f"{name} = new({self.count}, {shape}, {self.dtype!r})"
        return f"{made}; {name}.attach_grad({self.pick(['write', 'add'])!r})" if attached else made

    def key(self, x):
        return ", ".join(self.pick(_KEYS) for _ in range(self.choices.randint(1, max(x.ndim, 1))))

    def axis(self, x):
        return self.choices.randrange(-1, x.ndim + self.chance(0.03))

    def rearranged(self, name, x):
        order = tuple(self.choices.sample(range(x.ndim), x.ndim))
        rows = [self.choices.randrange(-2, 2 + 3 * self.chance(0.1)) for _ in range(self.pick([1, 2, 4]))]
        rows = [rows[:2], rows[2:]] if len(rows) == 4 and self.chance(0.5) else rows
        forms = [f"{name}[{self.key(x)}]"] * 5 + [f"{name}.T", f"{name}.transpose({order})"] * 2
        forms += [f"F.reshape({name}, {shape})" for shape in ((-1,), (2, -1), x.shape[::-1], x.shape)]
        forms += [f"{name}.reshape((-1, 1))", f"F.flip({name}, {self.axis(x)})", f"F.expand_dims({name}, 0)"]
        forms += [f"F.split({name}, 2, axis={self.axis(x)})[{self.pick([0, 1])}]", f"{name}.detach()"]
        return self.pick(forms + [f"{name}[F.array({rows}, dtype={self.pick(['int64', 'int32'])!r})]"] * 3)

    def computed(self, name, x):
        other, _ = self.some(lambda y: y.shape == x.shape[-y.ndim :])
        twin, _ = self.some(lambda y: y.shape == x.shape)
        joining = "F.concat({}, {}, dim={})" if self.legacy else "F.concatenate([{}, {}], axis={})"
        forms = [f"{name} {self.pick('+-*')} {other}"] * 3 + [joining.format(name, twin, self.axis(x))] * 2
        forms += [f"{name} * {self.pick(['0.5', '2', '0.0', '-0.0'])}", f"1 - {name}", f"F.tanh({name})"]
        forms += [f"F.exp({name})", f"{name}.sum()", f"{name}.sum(axis={self.axis(x)})", f"{name}.copy()"]
        forms += [f"{name}.max(axis={self.axis(x)}, keepdims=True)", f"{name}.astype('float64')"]
        if self.has_products:
            product = "F.dot({}, {})" if self.legacy else "{} @ {}"
            fitting, _ = self.some(lambda y: y.ndim == 2 and y.shape[-1:] == x.shape[-1:])
            forms += [product.format(name, f"{fitting}.T"), product.format(f"{name}.T", twin)] * 3
        return self.pick(forms)

    def written(self, name, x):
        twin, _ = self.some(lambda y: y.shape == x.shape)
        key = self.key(x)
        forms = [f"{name}[{key}] = 3", f"{name}[{key}] += 1", f"{name}[{key}] = {twin}[{key}]", f"{name} *= 2"]
        forms += [f"{name} += {twin}", f"{name}[:] = {twin}", f"F.negative({twin}, out={name})"]
        return self.pick([*forms, f"numpy.asarray({name}, copy=False).fill(5)"])

    def differentiated(self, name, x):
        other, _ = self.some()
        seed = f"new({self.count}, {name}.shape, {name}.dtype)"
        forms = [f"{name}.backward({seed}, retain_graph={self.chance(0.7)})"] * 4 + [f"{name}.attach_grad()"]
        forms += [f"look(*autograd.grad({name}, [{other}], retain_graph=True))"]
        return self.pick([*forms, f"({self.name()},) = autograd.grad({name}, [{other}], create_graph=True)"])

    def line(self):
        if len(self.session.arrays()) < 2 or self.chance(0.05):
            return self.source()
        kind = self.pick("rrrrrccccwwgg" + "dlG")
        name, x = self.some((lambda x: x._link is not None) if kind == "g" else lambda _: True)
        if kind in "rc":
            line = f"{self.name()} = {(self.rearranged if kind == 'r' else self.computed)(name, x)}"
        elif kind in "wg":
            line = (self.written if kind == "w" else self.differentiated)(name, x)
        elif kind == "G":
            name, x = self.some(lambda x: x._leaf is not None)
            line = f"{self.name()} = {name}.grad.T" if x._leaf else f"look({name})"
        else:
            line = f"del {name}" if kind == "d" else f"look({name})"
        is_recorded = self.chance(self.records / (3 if kind == "w" else 1))
        return f"with autograd.record(): {line}" if is_recorded else line


def replayed(lines, legacy):
    session = Session(legacy)
    for line in lines:
        session.run(line)
    seen = session.finish()
    session.scope.clear()
    return seen


def compare(actual, expected, tolerance):
    for (said, got), (text, wanted) in zip(actual, expected, strict=True):
        assert said == text, f"{said}\nis not\n{text}"
        if wanted is not None:
            assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
            bound = tolerance * numpy.abs(wanted[numpy.isfinite(wanted)].astype(float)).max(initial=1)
            numpy.testing.assert_allclose(got, wanted, rtol=0, atol=bound)


def check(seed):
    """Raise unless the program of this seed shows the same on every path. Gives the share of its lines that raised."""
    choices = random.Random(seed)
    legacy = choices.random() < 0.35
    surroundings = choices.choice([*_SURROUNDINGS, *["plain"] * 8])
    lines = []
    with switched(np_shape=not legacy, np_array=not legacy), _SURROUNDINGS[surroundings](), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            session = Session(legacy)
            writer = Writer(choices, session, legacy)
            with general_paths():
                for _ in range(choices.randint(5, 25)):
                    lines.append(writer.line())
                    session.run(lines[-1])
                expected = session.finish()
            compare(replayed(lines, legacy), expected, 0)
            rounds = writer.has_products * (2e-2 if writer.dtype == "float16" or surroundings == "autocast" else 1e-4)
            with small_copies_lazy():  # a product adds in another order if it reads a transposed operand in place
                compare(replayed(lines, legacy), expected, rounds)
        except Exception as error:
            error.add_note("\n".join([f"{legacy=}, {surroundings}:", *lines]))
            raise
        finally:
            session.scope.clear()  # while its unread writes are no news
    return sum("Error" in text for text, _ in expected) / len(lines)
