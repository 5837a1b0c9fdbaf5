"""Random blocks that read and write Python state, each run beside an eager twin while that state is changed."""

import dataclasses
import random
import re
import textwrap
import warnings

import autodiff as mx

PRELUDE = """
import collections, dataclasses, functools, itertools, random, types
import numpy
from autodiff import np, npx
from autodiff.gluon import nn

NUMBER, ARRAY, PAIR = 1.0, np.ones(1), (1.0, [1.0])
STEPS = itertools.count(1)
library = types.ModuleType("library")
library.scale = 1.0
library.settings = {"scale": 1.0}

def plain(): return 1.0
def defaulted(scale=1.0): return scale
def tagged(): return tagged.scale
tagged.scale = 1.0

def make_cell():
    value = 1.0
    def read(): return value
    def write(new):
        nonlocal value
        value = new
    return read, write
read_cell, write_cell = make_cell()

def wrapping(function):
    factor = [1.0]
    @functools.wraps(function)
    def wrapper(): return function() * factor[0]
    wrapper.factor = factor
    return wrapper
wrapped = wrapping(lambda: 1.0)

class Settings:
    shared = 1.0
    def __init__(self):
        self.scale, self._hidden, self.inner = 1.0, 1.0, types.SimpleNamespace(scale=1.0)
    @property
    def derived(self): return self._hidden
    def method(self): return 1.0
    def __getitem__(self, key): return self.inner.scale

class Base(nn.HybridBlock):
    level = 1.0

def furnish(net):
    net.scale, net.settings, net.slotted, net.last = 1.0, Settings(), Slotted(), None
    net.table, net.rows, net.members = {"scale": 1.0, "rows": [1.0]}, [1.0, np.ones(1)], {1.0}
    net.queue, net.numbers = collections.deque([1.0]), numpy.ones(2, "float32")
    net.bound = functools.partial(lambda options: options["scale"], {"scale": 1.0})
    net.coin, net.generator = random.Random(0), numpy.random.default_rng(0)
    net.other = nn.Block()
    net.other.scale = 1.0
"""

# How to read each place, and how to write `{}` to it. `net` is the block.
_ASSIGNED = """
net.scale net.other.scale net.settings.scale net.settings.inner.scale net.slotted.scale net.table['scale']
net.table['rows'][0] net.rows[0] net.queue[0] net.numbers[1] library.scale library.settings['scale'] PAIR[1][0]
Base.level Settings.shared
"""
PLACES = [(place, f"{place} = {{}}") for place in _ASSIGNED.split()] + [
    ("NUMBER", "global NUMBER; NUMBER = {}"),
    ("ARRAY", "global ARRAY; ARRAY = np.full(1, {}, 'float32')"),
    ("PAIR[0]", "global PAIR; PAIR = ({}, PAIR[1])"),
    ("read_cell()", "write_cell({})"),
    ("plain()", "global plain; plain = (lambda value: lambda: value)({})"),
    ("defaulted()", "defaulted.__defaults__ = ({},)"),
    ("tagged()", "tagged.scale = {}"),
    ("wrapped()", "wrapped.factor[0] = {}"),
    ("net.level", "Base.level = {}"),
    ("net.level", "net.level = {}"),
    ("net.settings.shared", "net.settings.shared = {}"),
    ("net.settings.derived", "net.settings._hidden = {}"),
    ("net.settings[0]", "net.settings.inner = types.SimpleNamespace(scale={})"),
    ("net.settings.method()", "Settings.method = (lambda value: lambda self: value)({})"),
    ("getattr(net.settings, 'ex' + str('tra'), 1.0)", "net.settings.extra = {}"),
    ("getattr(net.settings, 'spare', 1.0)", "net.settings.spare = {}"),
    ("dataclasses.asdict(net.slotted)['scale']", "net.slotted = Slotted({})"),
    ("net.table.get('more', 1.0)", "net.table['more'] = {}"),
    ("net.rows[1]", "net.rows[1] = np.full(1, {}, 'float32')"),
    ("len(net.rows)", "net.rows.append({})"),
    ("max(net.members)", "net.members.add({})"),
    ("np.array(net.numbers)[:1]", "net.numbers.fill({})"),
    ("net.bound()", "net.bound.args[0]['scale'] = {}"),
]
MOVING = ["next(STEPS)", "net.coin.randint(1, 9)", "int(net.generator.integers(1, 9))"]
_NUMERIC = [read for read, _ in PLACES if not re.search(r"ARRAY|rows\[1|np\.|str\(|asdict", read)]

# The ways from `forward` to a step, which is a function `{0}(net, x)`.
ROUTES = [
    "{0}(net, x)",
    "(lambda: {0}(net, x))()",
    "[{0}(net, y) for y in [x]][0]",
    "functools.partial({0}, net)(x)",
    "net.apply_step({0}, x)",
    "npx.foreach(lambda row, states: ({0}(net, row), states), x, [])[0]",
    "npx.cond(x.sum() > 4, lambda: {0}(net, x), lambda: x + 1, [])",
]


def program(seed):
    """The text of a module that makes `net`, and the statements that change its state between calls."""
    choose = random.Random(seed)
    used = choose.sample(PLACES, choose.randint(1, 3))
    steps, calls = [], []
    for number, (read, write) in enumerate(used):
        lines = []
        if (chance := choose.random()) < 0.08:
            lines.append(write.format(choose.choice([f"{choose.choice(_NUMERIC)} % 5 + 1", "2.0", "1.0"])))
        elif chance < 0.11:
            read = choose.choice(MOVING)
        elif chance < 0.16:
            lines.append(choose.choice(["net.last = x * 2", "net.last = types.SimpleNamespace(rows=[x + 1])"]))
        elif chance < 0.18:
            lines += ["x = x + (net.last.sum() if isinstance(net.last, np.ndarray) else 0)", "net.last = x.sum()"]
        if choose.random() < 0.2:
            lines.append(f"if {choose.choice(_NUMERIC)} > 1.5: x = x - 1")
        declared = [part for line in lines for part in line.split("; ") if part.startswith("global")]
        body = "\n".join([*declared, *[line.split("; ")[-1] for line in lines], f"return x * ({read})"])
        steps.append(f"def step{number}(net, x):\n{textwrap.indent(body, '    ')}\n")
        calls.append(f"        x = {choose.choice(ROUTES).format(f'step{number}')}\n")
    text = "".join(steps) + (
        "class Net(Base):\n    def apply_step(self, step, x): return step(self, x)\n"
        f"    def forward(net, x):\n{''.join(calls)}        return x\nnet = Net()\nfurnish(net)\n"
    )
    changes = []
    for _ in range(5):
        _, write = choose.choice(used if choose.random() < 0.7 else PLACES)
        changes.append(write.format(choose.choice([1.0, 2.0, 3.0])) if choose.random() < 0.55 else "")
    return text, changes


@dataclasses.dataclass(slots=True)
class Slotted:
    scale: float = 1.0


_PRELUDE = compile(PRELUDE, "<prelude>", "exec")
_READ_ALL = compile(f"[{', '.join(read for read, _ in PLACES)}, net.last]", "<state>", "eval")


def _plain(value):
    if hasattr(value, "rows"):
        value = value.rows[0]
    return value.tolist() if hasattr(value, "tolist") else value


def _history(text, changes, hybridize):
    """What each call gives and the state after it, and the block."""
    module = {"__name__": "random_program", "Slotted": Slotted}
    exec(_PRELUDE, module)
    exec(text, module)
    net, seen = module["net"], []
    net.hybridize(hybridize)
    for turn, change in enumerate(["", "", *changes]):
        exec(change, module)
        result = net(mx.np.full((2, 1), turn % 3 + 1, "float32"))
        seen.append([result.tolist(), *map(_plain, eval(_READ_ALL, module))])
    seen.append([eval(source, module) for source in MOVING])
    return seen, net


def check(seed):
    """Raise if the twins differ. Give whether the block stayed compiled."""
    text, changes = program(seed)
    with warnings.catch_warnings(action="ignore", category=mx.HybridizeWarning):
        expected, _ = _history(text, changes, False)
        found, net = _history(text, changes, True)
    for turn, (ours, eager) in enumerate(zip(found, expected, strict=True)):
        assert ours == eager, f"seed {seed!r}, call {turn}: {ours} for {eager}\n{text}\nchanges: {changes}"
    return not net._trace_cache.eager
