"""The calls to compare: each record's samples, then its first ones with each keyword and the input dtype varied."""

import copy
import inspect
import types
import typing

import numpy as np

from autodiff.engine.operator import Operator
from tests.operators.record import Call
from tools.differential.worker import encode
from tools.mxnet_names import find

VARIED_SAMPLES = 2
INPUT_DTYPES = ("float64", "float16", "int32")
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


def retyped(call, dtype):
    scale = 4 if dtype == "int32" else 1  # or most samples would become 0

    def convert(x):
        return np.asarray(np.nan_to_num(x, posinf=9, neginf=-9) * scale, dtype) if x.dtype == "float32" else x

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
            shared.path, shared.function = twin.title, twin
            yield shared


class _Brief(str):
    __repr__ = str.__str__


def spelled(path, call):
    args, kwargs = call.map(lambda x: _Brief(f"{x.dtype}{list(x.shape)}".replace(" ", "")))
    return f"{path}({', '.join([*map(repr, args), *[f'{name}={x!r}' for name, x in kwargs.items()]])})"


def cases_of(record):
    """What the worker needs to make each call. Calls that hold Python functions are left out."""
    calls = list(record.samples)
    if any(x.dtype == "float32" for x in calls[0].arrays):
        calls += [retyped(calls[0], dtype) for dtype in INPUT_DTYPES]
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
            "training": record.training,
            "random": record.reference is None,
            "gradients": any(x.dtype.kind == "f" for x in call.arrays),
        }
