"""Write docs/operators.md from the operators' test records: `python -m tools.list_operators`."""

import collections
import textwrap
from pathlib import Path
from unittest import mock

import autodiff as mx
from autodiff.engine.operator import Operator
from autodiff.ir.program import Program
from autodiff.numpy.fallback import FALLBACKS
from autodiff.primitives import Kind
from autodiff.tracing.tracer import dry_run
from tests.operators.record import RECORDS
from tests.support.mxnet_names import MXNET_NAMES, find
from tests.support.operator_calls import applying, run

ROOT = Path(__file__).parent.parent
SPACES = sorted(
    {path.rpartition(".")[0] for path in MXNET_NAMES if "rray." not in path}, key=lambda x: (x[:2] == "nd", x)
)
WAYS = ("compiled", "host", "eager")

INTRODUCTION = """\
# Operators

`np` and `npx` operators follow NumPy's rules; `nd` operators follow those of MXNet 1.x. `help()` on any of them gives
its arguments, and [differences.md](differences.md) lists where results differ from MXNet's.

| Column | Value | Meaning |
|---|---|---|
| Hybridized | compiled | It becomes machine code, fused with its neighbours. |
| | host | Some of it runs in NumPy or SciPy, for some or all arguments. The rest of the block stays compiled. |
| | eager | It reads values, or its result's shape depends on them, so a block that calls it runs eagerly. |
| Gradient | yes | It has a gradient, which can be differentiated again, except that of a gamma sample for its shape. |
| | no | It has none, or one that is always zero. |

The operators also take Symbols and survive JSON. A Symbol has no shape and holds no values, so, as in MXNet,
it refuses `nd.moveaxis`, `np.nonzero`, `np.fill_diagonal`, and lists that stand for arrays, such as the `q` of
`np.percentile`. Use `np.moveaxis`, `npx.nonzero`, `where` and variables. A graph with a boolean index runs eagerly.

`python -m tools.list_operators` writes this page from what each operator's sample calls do. To compare those calls
with MXNet itself, run `python -m tools.differential --mxnet PYTHON`, where `PYTHON` is an interpreter that has MXNet.
"""
WHY_ABSENT = """\
They serve graph sampling or MXNet's own form of [quantisation](quantization.md), and say that they are not supported.
The rest (`imdecode`, the financial functions and the two methods) only raise or crash in MXNet too.
"""


def runs_on_host(program):
    for step in program.steps:
        primitive, inner = step.primitive, [x for x in step.params.values() if isinstance(x, Program)]
        if primitive.kind is Kind.HOST or any(map(runs_on_host, inner)):
            return True
    return False


def has_gradient(record, call):
    try:
        return any(grad.asnumpy().any() for grad in run(record, applying(record, call), call.arrays, weigh=True)[1])
    except mx.MXNetError:
        return False


def facts_of(record):
    """Yield a function, how it runs when hybridized, and whether it has a gradient, for each of a record's calls."""
    specialize = Operator.specialize

    def noting(operator, *args):
        found = specialize(operator, *args)
        called.append((operator, found.differentiable))
        return found

    for call in record.samples:
        called, inputs = [], list(map(record.array, call.arrays))
        with mock.patch.object(Operator, "specialize", noting), dry_run(), mx.autograd.pause(record.training):
            call.on(record.function, inputs)
        on_host = any(runs_on_host(routine.program) for _, routine in called)
        way = WAYS.index("eager" if not record.compiles else "host" if on_host else "compiled")
        gradient = has_gradient(record, call)
        yield find(record.path) or record.function, way, gradient
        if len(called) == 1:  # a wrapper's operator may be public under another name
            yield called[0][0], way, gradient


def identity(function):
    """What aliases and twins have in common."""
    return getattr(function, "body", function)


def listed(names):
    return " ".join(f"`{name}`" for name in sorted(names, key=str.lower))


def section(space, facts):
    module, rows, others = find(space), collections.defaultdict(list), []
    for name in getattr(module, "__all__", dir(module)):
        function = getattr(module, name)
        if not name.startswith("_") and callable(function) and identity(function) in facts:
            way, gradient = max(x for x, _ in facts[identity(function)]), any(x for _, x in facts[identity(function)])
            rows[way, not gradient].append(name)
        elif f"{space}.{name}" in MXNET_NAMES:
            others.append(name)
    lines = [f"## `{space}`", "", "| Hybridized | Gradient | Operators |", "|---|---|---|"]
    lines += [
        f"| {WAYS[way]} | {'no' if none else 'yes'} | {listed(names)} |" for (way, none), names in sorted(rows.items())
    ]
    return [
        *lines,
        "",
        *(
            [textwrap.fill(f"Other functions, most of them built on these: {listed(others)}.", 120), ""]
            if others
            else []
        ),
    ]


def absent():
    missing = collections.defaultdict(list)
    for path in MXNET_NAMES:
        if find(path) is None:
            space, _, name = path.rpartition(".")
            missing[space].append(name)
    rows = [f"| `{space}` | {listed(names)} |" for space, names in missing.items()]
    total = f"Of the {len(MXNET_NAMES)} functions and methods that MXNet 1.9.1 and 2.0.0b1 have in these places"
    count = sum(map(len, missing.values()))
    return [
        "## Absent names",
        "",
        f"{total}, {count} are absent.",
        WHY_ABSENT,
        "| Place | Names |",
        "|---|---|",
        *rows,
        "",
    ]


def page():
    facts = collections.defaultdict(list)
    facts.update({function: [(WAYS.index("eager"), False)] for function in FALLBACKS.values()})
    for record in RECORDS:
        for function, way, gradient in facts_of(record):
            facts[identity(function)].append((way, gradient))
    return "\n".join([INTRODUCTION, *[line for space in SPACES for line in section(space, facts)], *absent()])


if __name__ == "__main__":
    (ROOT / "docs/operators.md").write_text(page())
