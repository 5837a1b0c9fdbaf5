"""Microseconds for one recorded operator on 16 floats: `python benchmarks/eager_overhead.py autodiff`, or `torch`."""

import contextlib
import importlib
import sys
import timeit

STATEMENTS = ["x + y", "x * y", "x * 2.0", "F.exp(x)", "F.tanh(x)", "x.sum()", "x.reshape(2, 8)", "x @ y", "x[1]"]

library = importlib.import_module(sys.argv[1])
F = getattr(library, "np", library)
x, y = F.ones((4, 4)), F.ones((4, 4))
for array in (x, y):
    array.requires_grad_() if F is library else array.attach_grad()
with contextlib.nullcontext() if F is library else library.autograd.record():
    for statement in STATEMENTS:
        print(f"{statement:18}{min(timeit.repeat(statement, number=2000, repeat=25, globals=globals())) * 500:6.2f}")
