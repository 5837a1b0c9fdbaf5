"""Which storage an operator's result has, and which its gradients have, as in MXNet. Any other result is dense."""

from __future__ import annotations

import operator as python
from collections.abc import Callable, Sequence

from autodiff.core.sparse_data import CSR, DENSE, RowSparse
from autodiff.engine.signature import Attrs

ROWS, MATRIX = RowSparse.stype, CSR.stype

_KEEP_ZERO = """
abs arcsin arcsinh arctan arctanh BlockGrad cbrt ceil degrees expm1 fix floor log1p make_loss negative radians relu rint
round sign sin sinh sqrt square tan tanh trunc zeros_like _copy _contrib_round_ste _contrib_sign_ste _mul_scalar
_div_scalar
"""
_WITH_NUMBER: dict[str, Callable[[float, float], object]] = {
    "_plus_scalar": python.add,
    "_minus_scalar": python.sub,
    "_equal_scalar": python.eq,
    "_not_equal_scalar": python.ne,
    "_greater_scalar": python.gt,
    "_greater_equal_scalar": python.ge,
    "_lesser_scalar": python.lt,
    "_lesser_equal_scalar": python.le,
}
KEEP_ZERO = frozenset(_KEEP_ZERO.split())
OF_ONE = KEEP_ZERO | {*_WITH_NUMBER, "clip", "_contrib_quadratic"}  # elementwise, and may give 0 for 0
OF_SEVERAL = frozenset({"elemwise_add", "elemwise_sub", "elemwise_mul", "add_n", "_maximum", "_minimum", "_hypot"})
SCALINGS = frozenset({"elemwise_mul", "broadcast_mul", "broadcast_div"})  # which take one dense operand too
LOOKUPS = frozenset({"Embedding", "_npx_embedding", "_contrib_SparseEmbedding"})
LAZY_UPDATES = frozenset(
    {
        "sgd_update", "sgd_mom_update", "adam_update", "ftrl_update", "_sparse_adagrad_update",
        "_contrib_group_adagrad_update",
    }
)  # fmt: skip


def keeps_zero(name: str, attrs: Attrs) -> bool:
    """Whether an elementwise operator of one array gives 0 for 0."""
    if name in _WITH_NUMBER:
        return not _WITH_NUMBER[name](0, attrs["scalar"])
    if name == "clip":
        return bool(attrs["a_min"] <= 0 <= attrs["a_max"])
    if name == "_contrib_quadratic":
        return not attrs["c"]
    if name == "_div_scalar":
        return bool(attrs["scalar"])
    return name in KEEP_ZERO


def result_stype(name: str, stypes: Sequence[str], attrs: Attrs) -> str:
    """The storage of the result of the operator `name`, given that of each input that is present."""
    if name == "cast_storage":
        return str(attrs["stype"])
    if name in ("dot", "batch_dot"):
        return attrs["forward_stype"] or _product_stype(name, stypes, attrs)
    sparse = set(stypes) - {DENSE}
    if len(sparse) != 1:
        return DENSE
    (stype,) = sparse
    return stype if _stays_sparse(name, stype, stypes, attrs) else DENSE


def _product_stype(name: str, stypes: Sequence[str], attrs: Attrs) -> str:
    left, right = stypes
    if name == "dot" and left == MATRIX and right != MATRIX and attrs["transpose_a"] and not attrs["transpose_b"]:
        return ROWS
    if name == "dot" and (left, right) == (DENSE, MATRIX) and not attrs["transpose_a"]:
        return MATRIX
    return DENSE


def _stays_sparse(name: str, stype: str, stypes: Sequence[str], attrs: Attrs) -> bool:
    all_sparse = DENSE not in stypes
    if name == "elemwise_mul":
        return True
    if stypes[0] == DENSE:
        return False
    if name in OF_ONE:
        return keeps_zero(name, attrs) and (name != "_contrib_quadratic" or stype == MATRIX)
    if name in OF_SEVERAL:
        return all_sparse and (name != "add_n" or stype == ROWS)
    if name in LAZY_UPDATES or name == "_sparse_retain":
        return stype == ROWS
    if name == "_square_sum":
        return stype == ROWS and attrs["keepdims"] and attrs["axis"] == (1,) and not attrs["exclude"]
    if stype != MATRIX:
        return False
    if name in SCALINGS:
        return stypes[1] == DENSE
    if name == "slice":
        return set(attrs["step"]) <= {None, 1}
    if name == "take":
        return attrs["axis"] == 0 and stypes[1] == DENSE
    return name == "Concat" and attrs["dim"] == 0 and all_sparse


def gives_row_gradient(name: str, position: int, stypes: Sequence[str], attrs: Attrs, gets_rows: bool) -> bool:
    """Whether one input of a call has a row-sparse gradient. `gets_rows` says whether the result has."""
    if name in LOOKUPS:
        return position == 1 and (attrs["sparse_grad"] or name == "_contrib_SparseEmbedding")
    if name == "dot":
        return position == 1 and stypes[0] == MATRIX and not (attrs["transpose_a"] or attrs["transpose_b"])
    if name in ("_sparse_retain", "_square_sum"):
        return position == 0 and stypes[0] == ROWS
    return gets_rows and (name in OF_ONE or name in OF_SEVERAL or name == "cast_storage")
