"""Arrays with gradients, and a custom function of two of them."""

from autodiff import autograd, nd, np


def variable(data, grad_req="write", F=np):
    x = F.array(data, dtype=data.dtype)
    x.attach_grad(grad_req)
    return x


def gradients(block, *arrays):
    """The result of `block`, and then its gradient for each of the NumPy `arrays`."""
    inputs = [variable(array) for array in arrays]
    with autograd.record():
        out = block(*inputs)
    out.backward()
    return [out, *[x.grad for x in inputs]]


class SumAndProduct(autograd.Function):
    def forward(self, x, y):
        self.save_for_backward(x, y)
        return x + y, x * y

    def backward(self, of_sum, of_product):
        x, y = self.saved_tensors
        return of_sum + of_product * y, of_sum + of_product * x


def with_gradients(function, *inputs):
    """The result for these NumPy arrays, given as `nd` arrays, and then the gradient of its sum for each."""
    arrays = [nd.array(x, dtype=x.dtype) for x in inputs]
    for x in arrays:
        x.attach_grad()
    with autograd.record():
        result = function(*arrays)
    result.backward()
    return [result.asnumpy(), *[x.grad.asnumpy() for x in arrays]]
