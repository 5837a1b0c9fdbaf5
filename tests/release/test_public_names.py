"""The names, arguments and imports that release 0.1 documented still stand."""

import ast
import functools
import importlib
import json
from pathlib import Path

import pytest

import autodiff as mx
from tools import list_api
from tools.record_release import portable

FOLDER = Path(__file__).parent.parent / "fixtures/release_0_1"
API = json.loads((FOLDER / "api.json").read_text("utf-8"))
IMPORTS = json.loads((FOLDER / "imports.json").read_text("utf-8"))
# These take blocks, or else (prefix, params), which no signature can say. gluon/test_layers.py makes the old calls.
TWO_FORMS = {"Sequential", "HybridSequential"}
# Its `dtype` has MXNet's position, which LSTM's options held. CHANGELOG.md has the upgrade step.
REORDERED = {"GRU"}
# The first has a sparse gradient, as in MXNet. The others have multi_precision=None, which differs only for bfloat16.
NEW_DEFAULTS = {"SparseEmbedding", "LBSGD", "Optimizer"}


def parsed(signature):
    """The positional and the keyword-only arguments as (name, default, takes a keyword), and which stars there are."""
    found = ast.parse(f"def f{signature}: pass").body[0].args
    names = [*found.posonlyargs, *found.args]
    defaults = [None] * (len(names) - len(found.defaults)) + found.defaults

    def described(names, defaults):
        pairs = zip(names, defaults, strict=True)
        return [(name.arg, default and ast.unparse(default), name not in found.posonlyargs) for name, default in pairs]

    stars = {star for star, name in [("*", found.vararg), ("**", found.kwarg)] if name}
    return described(names, defaults), described(found.kwonlyargs, found.kw_defaults), stars


def extends(current, released):
    """Whether `current` has every argument of `released`, and no others but optional ones."""
    positional, keywords, stars = parsed(current)
    old_positional, old_keywords, old_stars = parsed(released)
    kept, added = positional[: len(old_positional)], positional[len(old_positional) :]
    return (
        kept == old_positional
        and stars >= old_stars
        and not (added and "*" in old_stars)  # it would swallow the first of *args
        and [argument for argument in added + keywords if argument in old_keywords] == old_keywords
        and all(argument in old_keywords or argument[1] is not None for argument in added + keywords)
    )


def signature_of(module, name):
    owner, _, member = name.partition(".")
    thing = getattr(module, owner)
    return list_api.arguments(list_api.members(thing)[member], is_method=True) if member else list_api.arguments(thing)


@pytest.mark.parametrize(
    ("current", "allowed"),
    [
        ("(a, b=1, *, c=2)", True),
        ("(a, b=1, d=None, *, c=2, e=3, **kwargs)", True),
        ("(a, b=2, *, c=2)", False),
        ("(z, b=1, *, c=2)", False),
        ("(a, d=None, b=1, *, c=2)", False),
        ("(a, /, b=1, *, c=2)", False),
        ("(a, b=1)", False),
        ("(a, b=1, *, c=2, d)", False),
    ],
)
def test_only_further_optional_arguments_are_allowed(current, allowed):
    assert extends(current, "(a, b=1, *, c=2)") == allowed


@pytest.mark.parametrize("path", API)
def test_every_documented_name_stands_with_its_arguments(path):
    module = functools.reduce(getattr, path.split("."), mx)
    assert importlib.import_module(f"autodiff.{path}") is module
    changed = {}
    for names, released in API[path].items():
        for name in names.split():
            current = portable(signature_of(module, name))
            if (
                released
                and name not in TWO_FORMS | REORDERED | NEW_DEFAULTS
                and not (current and extends(current, released))
            ):
                changed[name] = f"{released} is now {current}"
    assert not changed


@pytest.mark.parametrize("line", IMPORTS)
def test_a_documented_import_works(line):
    bound = {}
    exec(line, {}, bound)
    assert len(bound) == len(ast.parse(line).body[0].names)
