"""A short seeded run of the fuzzer, and proof that it finds faults."""

import statistics

import pytest

from autodiff.core import storage
from autodiff.engine.slice_entries import SliceEntry
from tests.fuzz.eager.programs import check


def test_random_code_does_the_same_on_every_path():
    assert statistics.mean(check(f"0/{number}") for number in range(80)) < 0.4


@pytest.mark.parametrize(
    "fault", [(storage, "lend", lambda *_: None), (SliceEntry, "add", SliceEntry.write)], ids=["shared", "overwritten"]
)
def test_a_planted_fault_is_found(fault, monkeypatch):
    monkeypatch.setattr(*fault)
    with pytest.raises(AssertionError):
        for number in range(400):
            check(f"0/{number}")
