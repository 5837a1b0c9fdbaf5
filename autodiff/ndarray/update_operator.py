"""How an optimizer's step is declared as an operator, and how its `mp_` form follows from that."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from autodiff import primitives as P
from autodiff.core.device_arrays import moved_to
from autodiff.core.devices import Device
from autodiff.core.dtypes import FLOAT64, Data
from autodiff.core.errors import MXNetError
from autodiff.core.lazy import cached_property
from autodiff.core.modes import modes
from autodiff.engine.array import LEGACY
from autodiff.engine.operator import Inputs, Operator, Traits
from autodiff.engine.operator_call import Results
from autodiff.engine.signature import Attrs
from autodiff.primitives import Value

_SCHEDULED = ("lr", "wd", "eta", "t", "rescale_grad", "momentum")  # what a program may change at every step


class UpdateOperator(Operator):
    """An operator whose eager calls share one Program, whatever the rate and the other scheduled numbers.

    Its body gets those numbers as attributes in a graph, and as float64 values in an eager call.
    """

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Apply it, without keeping a Program for this spelling of the call."""
        try:
            return self._call_afresh(args, kwargs, (), [])
        except MXNetError as error:
            raise error.within(self.title) from None

    @cached_property
    def _scheduled(self) -> list[str]:
        numbers = [name for name, kind in self.body.__annotations__.items() if kind in ("float", "int")]
        return [name for name in self.signature.parsers if name in _SCHEDULED and name in numbers]

    @cached_property
    def _with_scheduled_inputs(self) -> Operator:
        """The same operator, with the scheduled numbers as its last inputs."""
        signature = inspect.signature(self.body)
        annotations = self.body.__annotations__ | dict.fromkeys(self._scheduled, "Value")
        body = _declared(lambda *args, **kwargs: self.body(*args, **kwargs), signature, annotations)
        return Operator(self.name, LEGACY, body, self.title, replace(self.traits, registered=False))

    def execute(self, inputs: Inputs, attrs: Attrs, device: Device | None, key: Data | None = None) -> Results:
        """Run now, on real arrays."""
        # The tape must hold the operator as it is serialised, and only an attribute can be refused by the body.
        if modes.recording or attrs.get("t", 1) < 1:
            return super().execute(inputs, attrs, device, key)
        assert inputs[0] is not None
        home = inputs[0]._device
        fixed = dict(attrs)
        numbers = [moved_to(home._backend, np.array(fixed.pop(name), FLOAT64)) for name in self._scheduled]
        arrays = [*inputs, *(LEGACY.array_type(number, home) for number in numbers)]
        return self._with_scheduled_inputs.execute(arrays, fixed, device, key)


def _declared(body: Callable[..., Any], signature: inspect.Signature, annotations: dict[str, Any]) -> Any:
    vars(body)["__signature__"] = signature
    body.__annotations__ = annotations
    return body


def update_operator(
    name: str, *states: str, title: str | None = None, grad: str = "grad", registered: bool = True
) -> Callable[[Any], Operator]:
    """Declare an update whose gradient and `states` have the weight's shape. The body returns the states last."""
    traits = Traits(
        updates=states,
        weights=lambda weight, **_: dict.fromkeys((grad, *states), weight),
        registered=registered,
    )
    return lambda body: UpdateOperator(name, LEGACY, body, title or f"nd.{name}", traits)


def mixed_precision(update: Operator, gives_weight: bool = True) -> Operator:
    """The `mp_` form of `update`. It steps `weight32`, a float32 copy of the weight that follows the states."""
    parameters = list(inspect.signature(update.body).parameters.values())
    last = sum(p.annotation == "Value" and p.name != "rescale_grad" for p in parameters)
    parameters.insert(last, parameters[0].replace(name="weight32"))
    signature, grad = inspect.Signature(parameters), parameters[1].name

    def body(*args: Any, **kwargs: Any) -> list[Value]:
        given = signature.bind(*args, **kwargs).arguments
        master = given.pop("weight32")
        results = update.body(**given | {"weight": master})
        new, *states = results if isinstance(results, list) else [results]
        return [P.cast(new, given["weight"].dtype), *states, new] if gives_weight else [new, *states, master]

    _declared(body, signature, update.body.__annotations__ | {"weight32": "Value"})
    body.__doc__ = f"`{update.__name__}` for a float16 weight, computed on its float32 copy `weight32`."
    name = f"_mp{update.name}" if update.name.startswith("_") else f"mp_{update.name}"
    title = re.sub(r"\.(multi_)?(\w+)$", r".\1mp_\2", update.title)
    states = (*update.traits.updates, "weight32")
    return update_operator(name, *states, title=title, grad=grad, registered=update.traits.registered)(body)
