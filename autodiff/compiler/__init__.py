"""Program in, Plan out; one pass in each file, and their order in `pipeline`."""

from autodiff.compiler.pipeline import compile_program, compile_update
from autodiff.compiler.plan import Plan
