"""`Loans`: formulas and other stand-ins of ours that lie in the user's Python state during a trace."""

from __future__ import annotations

from typing import NamedTuple

from autodiff.core.formulas import Formula
from autodiff.tracing.undo import Slot


class _Loan(NamedTuple):
    slot: Slot
    stand_in: object
    original: object


class Loans:
    """Those of one trace."""

    def __init__(self) -> None:
        self._lent: list[_Loan] = []

    def lend(self, slot: Slot, stand_in: object) -> None:
        """Put `stand_in` in the place of what `slot` holds."""
        self._lent.append(_Loan(slot, stand_in, slot.get()))
        slot.put(stand_in)

    def lend_again(self) -> None:
        """After a body's recorder has undone its work, which may have put back the numbers that formulas stand for."""
        for slot, stand_in, original in self._lent:
            if type(stand_in) is Formula and slot.get() is original:
                slot.put(stand_in)

    def take_back(self) -> bool:
        """Put back what the stand-ins took the place of. False if the code overwrote a formula."""
        is_whole = True
        while self._lent:
            slot, stand_in, original = self._lent.pop()
            if slot.get() is stand_in:
                slot.put(original)
            elif type(stand_in) is Formula:
                is_whole = False
        return is_whole
