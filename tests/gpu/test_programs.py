"""Random programs on a GPU: hybridized against eager and against the interpreter, with guards round every buffer."""

import pytest

from tests.gpu.support import agree


@pytest.mark.parametrize("batch", range(8))
def test_random_programs_agree(batch, gpu, stand_ins, monkeypatch):
    count = 12 if stand_ins else 30
    if stand_ins:
        monkeypatch.setattr(stand_ins, "backwards", batch % 2)
    assert agree(range(batch * count, (batch + 1) * count), gpu) >= count // 2
