"""A short run of the random blocks, and the faults in the guards that it must find."""

import pytest

from autodiff.core.errors import HybridizeError
from autodiff.tracing import contents, guards, purity
from autodiff.tracing.generators import Generators
from autodiff.tracing.state_recorder import StateRecorder
from tests.fuzz.state.programs import check


def test_twins_agree_and_most_stay_compiled():
    assert sum(map(check, range(100))) > 70


def ignoring(*args):
    return None


FAULTS = {
    "globals": (StateRecorder, "_read_globals", ignoring),
    "closures": (StateRecorder, "_read_closure", ignoring),
    "items": (contents, "_read_items", ignoring),
    "NumPy's arrays": (contents, "_read_numbers", ignoring),
    "classes": (StateRecorder, "_visit_class", ignoring),
    "absent attributes": (StateRecorder, "_require_absent", ignoring),
    "reflection": (StateRecorder, "read_all", ignoring),
    "undoing a body": (StateRecorder, "undo", ignoring),
    "values": (guards, "is_same", lambda *_: True),
    "generators": (Generators, "used", ignoring),
    "C functions": (purity, "is_pure", lambda _: True),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_found(fault, monkeypatch):
    monkeypatch.setattr(*FAULTS[fault])
    with pytest.raises((AssertionError, HybridizeError), match=r"seed|belongs to a hybridized forward"):
        for seed in range(1000):
            check(seed)
