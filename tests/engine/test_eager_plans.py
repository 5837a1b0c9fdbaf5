"""Which eager calls run as Plans."""

import numpy

from autodiff import autograd, np
from tests.support import assert_close, values


def test_a_product_that_openblas_would_thread_is_not_given_to_it(monkeypatch):
    left, right = values(301, 78), values(78, 78)
    a, b = np.array(left), np.array(right)
    a.attach_grad()
    monkeypatch.delattr(numpy, "matmul")
    with autograd.record():
        product = a @ b
    product.backward()
    monkeypatch.undo()
    assert_close(product, left.astype("float64") @ right)
    assert_close(a.grad, numpy.ones((301, 78)) @ right.T)
