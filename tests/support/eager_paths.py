"""Choosing the way that eager calls take."""

import contextlib
from unittest import mock

from autodiff.engine import elementwise, lazy_copies
from autodiff.engine.indexing import Indexing
from autodiff.engine.operator import Operator
from autodiff.engine.operator_call import OperatorCall


@contextlib.contextmanager
def general_paths():
    """Every call and backward step runs its Program, and every copy is made at once."""

    def whole_way(call):
        return lambda arrays, _: call.run(arrays, arrays[0].device)

    with (
        mock.patch.object(OperatorCall, "short_path", property(whole_way)),
        mock.patch.object(OperatorCall, "rearranges", property(lambda _: False, _set_rearranges)),
        mock.patch.object(OperatorCall, "_slice_key", property(lambda _: None)),
        mock.patch.object(Operator, "step_for", lambda *_: None),
        mock.patch.multiple(Indexing, sliced=Indexing.getitem, taken=Indexing.getitem),
        mock.patch.object(elementwise, "_plain_floats", lambda _: None),
    ):
        yield


def _set_rearranges(call, flag):
    vars(call)["rearranges"] = flag


def small_copies_lazy():
    return mock.patch.object(lazy_copies, "WORTH_DEFERRING", 2)
