"""What the tests of compiled calls share."""

from autodiff import autograd
from tests.engine.test_autograd import variable


def gradients(block, *arrays):
    inputs = [variable(array) for array in arrays]
    with autograd.record():
        out = block(*inputs)
    out.backward()
    return [out, *[x.grad for x in inputs]]
