"""What the operator records cannot say: gradients for symmetric inputs, and degenerate matrices."""

import numpy as onp
import pytest

from autodiff import autograd, nd, np
from tests.operators.records.linalg import SINGULAR, symmetric
from tests.support import assert_close, compiled, values


def gradient(function, data, space=np, order=1):
    """The last weighted sum, and its gradient."""
    x = space.array(data, dtype=data.dtype)
    x.attach_grad()
    with autograd.record():
        terms = function(x)
        for level in range(order):
            terms = terms if isinstance(terms, list | tuple) else [terms]
            total = sum((y * space.array(values(*y.shape, seed=level), dtype=y.dtype)).sum() for y in terms)
            terms = autograd.grad(total, [x], create_graph=level + 1 < order)
    return total.item(), terms[0].asnumpy()


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize(
    ("space", "name"), [(np, "cholesky"), (np, "eigh"), (np, "eigvalsh"), (nd, "potrf"), (nd, "syevd")]
)
def test_gradients_for_symmetric_inputs_are_symmetric_and_match_finite_differences(space, name, order):
    function, a, step = (
        getattr(space.linalg, name),
        symmetric(2, 3, 3).astype("float64"),
        values(2, 3, 3, dtype="float64"),
    )
    step = 1e-6 * (step + step.mT)
    grad = gradient(function, a, space, order)[1]
    above, below = (gradient(function, x, space, order)[0] for x in (a + step, a - step))
    assert_close(grad, grad.mT)
    assert (grad * step).sum() == pytest.approx((above - below) / 2, rel=1e-5)
    assert_close(gradient(compiled(function), a, space, order)[1], grad)


def test_a_singular_matrix_has_the_determinant_gradient_of_its_cofactors():
    assert_close(gradient(np.linalg.det, SINGULAR)[1], values() * onp.array([[4, -2], [-2, 1]]))


def test_equal_eigenvalues_and_zero_vectors_have_finite_gradients():
    assert_close(gradient(lambda x: np.linalg.eigvalsh(x).sum(), onp.eye(3))[1], values() * onp.eye(3))
    assert gradient(np.linalg.norm, onp.zeros(2))[1].tolist() == [0, 0]


def test_the_pseudo_inverse_of_a_singular_matrix():
    assert_close(np.linalg.pinv(np.array(SINGULAR)), SINGULAR / 25)


def test_integers_and_float16_are_factorised_as_float32():
    for dtype in "int32", "float16":
        inverse = np.linalg.inv(np.array([[1, 2], [2, 5]], dtype=dtype))
        assert inverse.dtype == "float32"
        assert_close(inverse, [[5, -2], [-2, 1]])


def test_a_singular_matrix_raises_numpys_error_too():
    with pytest.raises(onp.linalg.LinAlgError, match=r"np\.linalg\.inv: a matrix is singular"):
        np.linalg.inv(np.array(SINGULAR))


def test_a_complete_qr_has_a_square_q():
    tall = onp.float32([[1, 2], [3, 4], [5, 7]])
    q, r = np.linalg.qr(np.array(tall), mode="complete")
    assert (q.shape, r.shape) == ((3, 3), (3, 2))
    assert_close(q @ r, tall)


@pytest.mark.parametrize("name", ["svd", "qr", "eig", "eigh", "slogdet"])
def test_several_results_are_a_tuple(name):
    assert type(getattr(np.linalg, name)(np.eye(2))) is tuple
