"""The differential runner's programs: how they are read, run and judged."""

import ast
import json
import os
import sys

import numpy as np
import pytest

import autodiff as mx
from tools.differential.__main__ import ask
from tools.differential.api import judges, program_cases, program_differences
from tools.differential.observing import Facts, described


def result(value):
    return json.loads(json.dumps({"parts": list(described(value))}))


def error(kind):
    return {"error": kind.__name__, "classes": [base.__name__ for base in kind.mro()]}


@pytest.mark.parametrize(
    ("ours", "theirs", "aspects"),
    [
        (result([mx.nd.ones(1), np.nan, "a"]), result([mx.nd.ones(1) + 1e-6, np.nan, "a"]), []),
        (result((1, 2)), result([1, 3]), ["type", "values"]),
        (result([1]), result([1, [2, 3]]), ["values", "absent"]),
        (result(mx.np.ones(1)), result(mx.nd.ones(1)), ["type"]),
        (result(mx.np.ones(())), result(mx.np.ones(1)), ["type"]),
        (result(1.0), result(np.float64(2)), ["type", "values"]),
        (result(mx.cpu()), result(mx.cpu(1)), ["values"]),
        (result({"a": 1, "b": 2}), result({"a": 1}), ["values"]),
        (result(Facts(a=1, b=2)), result(Facts(a=1, c=3)), ["absent"]),
        (error(ValueError), result(1), ["refused"]),
        (error(mx.error.ShapeError), error(ValueError), []),
        (error(mx.error.ShapeError), error(TypeError), ["error"]),
    ],
)
def test_each_kind_of_difference_is_found(ours, theirs, aspects):
    assert [found.aspect for found in program_differences(ours, theirs)] == aspects


def test_a_result_outranks_an_error_and_the_first_decides_in_legacy_mode():
    theirs = [error(TypeError), result(1), result(2)]
    assert judges({"path": "api.x.nd"}, error(TypeError), theirs) == [result(1)]
    assert judges({"path": "api.x.np"}, error(TypeError), theirs) == [result(1), result(2)]
    assert judges({"path": "api.x.np"}, error(ValueError), theirs[:1]) == theirs[:1]
    assert judges({"path": "api.x.np"}, result(1), theirs[:1]) == []


@pytest.mark.skipif(not hasattr(os, "fork"), reason="the worker forks")
def test_each_program_starts_afresh_in_its_dialect(tmp_path):
    (tmp_path / "x.txt").write_text("x = F.ones(1)\n---\nx += <<1 | 2>>; x\n--- np\nx[5]\n")
    *sums, failed = ask(sys.executable, "autodiff", list(program_cases(tmp_path)))
    assert sums == [result(dialect.array([total])) for dialect in (mx.nd, mx.np) for total in (2.0, 3.0)]
    assert {"IndexError", "MXNetError"} <= set(failed["classes"])


def test_every_program_ends_in_an_expression():
    """A syntax error would be the same in every library, and so pass for agreement."""
    programs = {case["program"] for case in program_cases()}
    assert programs and all(isinstance(ast.parse(program).body[-1], ast.Expr) for program in programs)
