"""Random programs on a GPU: hybridized against eager and against the interpreter, with guards round every buffer."""

import pytest

from tests.fuzz.programs.checking import check
from tests.fuzz.programs.generation import seeded_case


def agree(seeds, device):
    """How many of these programs ran; the rest were refused alike."""
    ran = 0
    for seed in seeds:
        case = seeded_case(seed, ["float32", "float32", "float64", "float16", "int32"][seed % 5])
        try:
            with device:
                ran += check(case.function(), case.inputs, **dict(case.options) | {"passes": True})
        except Exception as error:
            error.add_note(repr(case))
            raise
    return ran


@pytest.mark.parametrize("batch", range(8))
def test_random_programs_agree(batch, gpu, stand_ins, monkeypatch):
    count = 12 if stand_ins else 30
    if stand_ins:
        monkeypatch.setattr(stand_ins, "backwards", batch % 2)
    assert agree(range(batch * count, (batch + 1) * count), gpu) >= count // 2
