"""What is saved of an optimizer so that training resumes exactly, and how it is put back."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from autodiff.core.devices import current_device
from autodiff.core.errors import FormatError, MXNetError
from autodiff.core.settings import Setting
from autodiff.engine.array import LEGACY, NUMPY, Array
from autodiff.formats import kinds
from autodiff.formats import states as states_format
from autodiff.formats.atomic import Path, atomic_write
from autodiff.formats.states import Tagged
from autodiff.optimizer.base import Index, Optimizer, is_built_in
from autodiff.optimizer.fused import RuleOptimizer, arrays_in

_DIALECTS = {dialect.name: dialect for dialect in (LEGACY, NUMPY)}
# These describe the model or the process, so they stay as the loading program made them.
_NOT_SAVED = {
    "param_dict", "idx2name", "lr_scheduler", "_index_update_count", "_symbol_attrs", "_plans", "_waiting_plans",
}  # fmt: skip


def _untag(data: Any, tag: str) -> Any:
    return _DIALECTS[tag].array_type(data, current_device()) if tag else data


def _tag(value: Any) -> Tagged | None:
    if isinstance(value, Array):
        return value._read(), value.dialect.name
    return (value, "") if isinstance(value, np.ndarray) else None


def encode(tree: Any) -> bytes:
    """The bytes of a tree of plain values and arrays, NumPy's or ours."""
    return states_format.encode(tree, _tag)


def decode(content: bytes) -> Any:
    """The tree that `encode` was given."""
    return states_format.decode(content, _untag)


def write(path: Path, content: bytes) -> None:
    """Write a states file, atomically."""
    with atomic_write(path) as file:
        file.write(content)


def read(path: Path, take: Callable[[bytes], None]) -> None:
    """Give `take` the content of a states file. Its errors name the file."""
    with kinds.reading(path) as file:
        take(file.read())


def plain_attributes(owner: Any) -> dict[str, Any]:
    """The attributes of `owner` that `encode` can take."""
    return {name: value for name, value in getattr(owner, "__dict__", {}).items() if states_format.holds(value, _tag)}


def _settings(owner: Any) -> dict[str, Any]:
    return {name: value for name, value in plain_attributes(owner).items() if name not in _NOT_SAVED}


def dump(
    optimizer: Optimizer, states: dict[Index, Any], with_settings: bool, names: Mapping[str, Index] | None = None
) -> bytes:
    """The bytes of a states file. `names` gives the index of each weight, in the model's own order."""
    saved: dict[str, Any] = {
        "optimizer": type(optimizer).__name__,
        "states": states,
        "counts": optimizer._index_update_count,
        "settings": _settings(optimizer) if with_settings else {"num_update": optimizer.num_update},
        "scheduler": None,
        "names": dict(names or {}),
    }
    if with_settings and optimizer.lr_scheduler is not None:
        saved["scheduler"] = (type(optimizer.lr_scheduler).__name__, _settings(optimizer.lr_scheduler))
    return encode(saved)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.number) or (isinstance(value, Array | np.ndarray) and value.size == 1)


def _can_replace(owner: Any, name: Any, value: Any) -> bool:
    """Whether a saved setting is of the kind that `owner` has. A user's own class may change kinds as it runs."""
    if not isinstance(name, str) or inspect.isroutine(getattr(type(owner), name, None)):
        return False
    if name not in vars(owner) or not is_built_in(owner):
        return True
    current = vars(owner)[name]
    if isinstance(current, tuple):
        return isinstance(value, tuple) and len(value) == len(current) and all(map(_is_number, value))
    if isinstance(current, list):
        return isinstance(value, list | tuple) and all(map(_is_number, value))
    if isinstance(current, dict):
        return isinstance(value, dict) and all(map(_is_number, value.values()))
    if value is None:  # which switches off an option such as clip_gradient
        given = [inspect.signature(kind).parameters.get(name) for kind in type(owner).__mro__[:-1]]
        return current is None or any(parameter and parameter.default is None for parameter in given)
    return _is_number(value) if current is None or _is_number(current) else type(value) is type(current)


def _is_count(value: Any) -> bool:
    return isinstance(value, int) and 0 <= value < 2**63


def _checked(owner: Any, table: Mapping[str, Any]) -> dict[str, Any]:
    """Saved settings as `owner` would hold them, if it can take them all."""
    _require_sound({f"the setting {name!r}": _can_replace(owner, name, value) for name, value in table.items()})
    guards = {name: guard for name in table if isinstance(guard := getattr(type(owner), name, None), Setting)}
    try:
        return {name: guards[name].checked(owner, value) if name in guards else value for name, value in table.items()}
    except MXNetError as cause:
        raise FormatError(f"the optimizer states hold a senseless setting. {cause} Save them again.") from None


def _require_sound(parts: Mapping[str, bool]) -> None:
    for part, is_sound in parts.items():
        if not is_sound:
            raise FormatError(f"the optimizer states are damaged, in {part}. Save them again.")


def restore(optimizer: Optimizer, content: bytes, names: Mapping[str, Index] | None = None) -> dict[Index, Any]:
    """Give `optimizer` and its scheduler their saved counts and settings, and return the saved states."""
    saved = decode(content)
    if isinstance(saved, dict) and "progress" in saved:
        raise FormatError("this is a whole checkpoint, not only an optimizer's states. Use Trainer.load_checkpoint.")
    try:
        kind, (scheduler, schedule) = saved["optimizer"], saved["scheduler"] or (None, {})
        schedule = dict(schedule)
        states, counts, settings, old_names = (dict(saved[key]) for key in ("states", "counts", "settings", "names"))
    except (LookupError, TypeError, ValueError) as cause:
        raise FormatError(f"the optimizer states are damaged ({cause!r}). Save them again.") from None
    for was, owner in ((kind, optimizer), (scheduler, optimizer.lr_scheduler)):
        if was is not None and (owner is None or str(was) != type(owner).__name__):
            now = "none" if owner is None else type(owner).__name__
            raise FormatError(f"the states were saved with {was}, but this optimizer has {now}. Build it with {was}.")
    settings = {name: value for name, value in settings.items() if name not in _NOT_SAVED}
    built_in = isinstance(optimizer, RuleOptimizer) and is_built_in(optimizer)
    _require_sound(
        {
            "the counts of updates": all(map(_is_count, counts.values())),
            "the latest update's number": not built_in or _is_count(settings.get("num_update", 0)),
            "the parameters' names": all(isinstance(index, int | str) for index in old_names.values()),
            "the arrays": not built_in or all(isinstance(x, Array) for x in arrays_in([*states.values()])),
            "the scheduler's name": scheduler is not None or not schedule,
        }
    )
    settings, schedule = _checked(optimizer, settings), _checked(optimizer.lr_scheduler, schedule)
    if names and old_names:
        if len(names) != len(old_names):
            raise FormatError(
                f"the states were saved for {len(old_names)} parameters, not {len(names)}. Use the same model."
            )
        # Automatic names, and so the sorted order, change when a model is built again; its own order does not.
        order = old_names if old_names.keys() == names.keys() else names
        moved = {old: names[name] for old, name in zip(old_names.values(), order, strict=True)}
        states, counts = ({moved.get(key, key): value for key, value in table.items()} for table in (states, counts))
    vars(optimizer).update(settings)
    optimizer._index_update_count = counts
    if schedule:
        vars(optimizer.lr_scheduler).update(schedule)
    return states
