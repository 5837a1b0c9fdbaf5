"""The calls to compare: each record's samples, then its first ones with each keyword and the input dtype varied."""

import copy
import inspect
import types
import typing

import numpy as np

from autodiff.engine.operator import Operator
from tests.operators.record import Call
from tests.support.mxnet_names import find
from tools.differential.worker import encode

VARIED_SAMPLES = 2
RETYPINGS = [
    ("float32", "float64"),
    ("float32", "float16"),
    ("float32", "int32"),
    ("int64", "float32"),
    ("int64", "int32"),
]
AXES = [0, 1, -1]
BY_NAME = {
    "axis": [*AXES, (0, 1), None],
    "axes": [(0,), (1, 0)],
    "dtype": ["float64", "float16", "int32"],
    "size": [(2, 3)],
    "shape": [(2, 3)],
}
PLACEMENT = {"out", "name", "ctx", "device"}


def alternatives(name, annotation, default):
    """Other values for a keyword, from its annotation if it has one, else from its default."""
    kinds = typing.get_args(annotation) if typing.get_origin(annotation) in (typing.Union, types.UnionType) else ()
    kind = kinds[0] if kinds else annotation
    if typing.get_origin(kind) is typing.Literal:
        return list(typing.get_args(kind))
    if name.endswith("dtype") or name in BY_NAME:
        return BY_NAME.get(name, BY_NAME["dtype"])
    kind = kind if kind in (bool, int, float) else type(default)
    if kind is tuple:
        return [tuple(x + 1 for x in default)] if default and None not in default else []
    return {bool: [False, True], int: [*AXES, 2], float: [0.0, 0.25, 2.0]}.get(kind, [])


def keywords(function):
    """Each keyword's position, or None if it has none, and the values to try."""
    hints = typing.get_type_hints(function.body) if isinstance(function, Operator) else {}
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return
    for position, parameter in enumerate(parameters):
        if parameter.name not in PLACEMENT and parameter.kind in (
            parameter.POSITIONAL_OR_KEYWORD,
            parameter.KEYWORD_ONLY,
        ):
            values = alternatives(parameter.name, hints.get(parameter.name), parameter.default)
            yield parameter, position, values


def variants(record, call):
    for parameter, position, values in keywords(record.function):
        if parameter.kind is parameter.KEYWORD_ONLY or position >= len(call.args):
            given = call.kwargs.get(parameter.name, parameter.default)
            for value in values if not isinstance(given, np.ndarray) else ():
                if repr(value) != repr(given):
                    yield Call(*call.args, **call.kwargs | {parameter.name: value})


def retyped(call, old, new):
    scale = 4 if (old, new) == ("float32", "int32") else 1  # or most samples would become 0

    def convert(x):
        return np.asarray(np.nan_to_num(x, posinf=9, neginf=-9) * scale, new) if x.dtype == old else x

    args, kwargs = call.map(convert)
    return Call(*args, **kwargs)


def is_reachable(record):
    """Whether the record calls the function at its path, and not a stand-in that MXNet cannot be sent."""
    return find(record.path) == record.function


def with_twins(records):
    """The records, and a copy for each `npx` operator that shares a body, and so has no record of its own."""
    paths = {record.path for record in records}
    for record in records:
        yield record
        if (twin := getattr(record.function, "numpy_twin", None)) and twin.title not in paths:
            shared = copy.copy(record)
            shared.path, shared.function = twin.title, find(twin.title) or twin
            yield shared


class _Brief(str):
    __repr__ = str.__str__


def spelled(path, call):
    args, kwargs = call.map(lambda x: _Brief(f"{x.dtype}{list(x.shape)}".replace(" ", "")))
    return f"{path}({', '.join([*map(repr, args), *[f'{name}={x!r}' for name, x in kwargs.items()]])})"


def depends_on_mode(function):
    """Whether training mode may change a result. Other calls use it, since some of MXNet's gradients need it."""
    return not isinstance(function, Operator) or function.signature.training is not None


def cases_of(record):
    """What the worker needs to make each call. Calls that hold Python functions are left out."""
    first, training = record.samples[0], record.training or not depends_on_mode(record.function)
    calls = [
        *record.samples,
        *[retyped(first, *pair) for pair in RETYPINGS if pair[0] in [x.dtype for x in first.arrays]],
    ]
    calls += [variant for call in record.samples[:VARIED_SAMPLES] for variant in variants(record, call)]
    for call in calls:
        try:
            args, kwargs = encode(call.args), {name: encode(x) for name, x in call.kwargs.items()}
        except TypeError:
            continue
        yield {
            "path": record.path,
            "text": spelled(record.path, call),
            "args": args,
            "kwargs": kwargs,
            "training": training,
            "random": record.reference is None,
            "gradients": any(x.dtype.kind == "f" for x in call.arrays),
        }
