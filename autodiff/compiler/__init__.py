"""Program in, Plan out."""

import numpy as np

from autodiff.core.storage import note_write
from autodiff.primitives.interpreter import Interpreter
from autodiff.primitives.program import Program


class Lease:
    def __init__(self, plan):
        self.plan = plan


class Plan:
    def __init__(self, program, seeds=(), grads=None):
        self._forward = Interpreter(program)
        self.gives, self.saved_outputs = list(grads or ()), ()
        back = Program([*program.inputs, *seeds], (grads or {}).values())
        self._backward, self._count = Interpreter(back), len(program.inputs)
        self.reads = [i for i, used in enumerate(back.used_inputs()[: self._count]) if used]

    def run(self, values):
        return [np.array(x, order="C") for x in self._forward(values)]

    def forward(self, values):
        return self.run(values), Lease(self)

    def backward(self, saved, lease, seeds, targets):
        return self._backward([*saved[: self._count], *seeds])

    def update(self, values):
        for old, new in zip(values, self.run(values)):
            note_write(old)
            old[...] = new


def compile_program(program, seeds=(), grads=None, steady=()):
    return Plan(program, seeds, grads)


compile_update = compile_program
