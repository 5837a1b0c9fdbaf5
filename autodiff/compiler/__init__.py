"""Program in, Plan out; one pass in each file, and their order in `pipeline`, which loads on first use."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from autodiff.compiler.pipeline import compile_program, compile_update
    from autodiff.compiler.plan import Plan


def __getattr__(name: str) -> Any:
    if name not in ("Plan", "compile_program", "compile_update"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.pipeline"), name)
