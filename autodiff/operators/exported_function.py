"""What stands in a graph for an `autograd.Function`."""

from __future__ import annotations

from autodiff import primitives as P
from autodiff.core.dtypes import is_float
from autodiff.core.errors import AutogradError
from autodiff.engine.array import LEGACY
from autodiff.engine.operator import operator
from autodiff.primitives import Value
from autodiff.primitives.checks import after, with_checks
from autodiff.tracing.subgraphs import Held, Subgraph


@operator("_exported_function", LEGACY, "autograd.Function", registered=False)
def exported_function(*data: Value, function: str, backward: Held | None = None) -> Value:
    """The first array, which `function` made from the others.

    `backward` gives their gradients from its gradient and all of `data`. Without one, a gradient raises.
    """

    def rule(grad: Value, result: Value, *sources: Value) -> list[Value | None]:
        grads = (backward and _pulled(backward, grad, result, *sources)) or _refused(function, grad, *sources)
        return [found if is_float(x.dtype) else None for found, x in zip(grads, sources, strict=True)]

    return P.with_gradient(data[0], data[1:], rule)


def _pulled(backward: Subgraph, grad: Value, result: Value, *sources: Value) -> list[Value] | None:
    """None if it does not fit these inputs, or would not repeat what `forward` drew or updated."""
    given = [grad, result, *sources]
    lowered = backward.lowered([x.spec for x in given], training=True)
    program = lowered.program
    if lowered.keys or lowered.updated or [x.shape for x in program.outputs] != [x.shape for x in sources]:
        return None
    copies = program.substitute(given)
    grads = [P.cast(copies[found], x.dtype) for found, x in zip(program.outputs, sources, strict=True)]
    return list(with_checks(grads, [copies[x] for x in program.checks]))


def _refused(function: str, grad: Value, *sources: Value) -> list[Value]:
    name = function.replace("{", "{{").replace("}", "}}")
    message = (
        f"this graph holds only the forward of {name}, so no gradient can pass through it. "
        "Train the block that was exported, or freeze all that comes before this step."
    )
    check = P.require(grad, P.equal(grad, 0), message, AutogradError)
    return [after(P.zeros_like(x), [check]) for x in sources]
