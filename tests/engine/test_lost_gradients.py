"""A copy passes its gradient on, and a step by NumPy or SciPy refuses one."""

import numpy as onp
import pytest
import scipy.special
import scipy.stats

from autodiff import autograd, nd, np
from tests.support import assert_close, both_dialects, eager_and_compiled, refuses, variable

DATA = onp.array([1, 4], "float32")


@both_dialects
@eager_and_compiled
@pytest.mark.parametrize("dtype", [None, "float64"])
def test_array_of_an_array_passes_the_gradient(F, form, dtype):
    x = variable(DATA, F=F)
    with autograd.record():
        y = form(lambda x: F.array(x * x, dtype=dtype).astype("float32") + x)(x)
    y.backward()
    assert_close(x.grad, 2 * DATA + 1)


@pytest.mark.parametrize(("F", "stype"), [(np, "default"), (nd, "default"), (nd, "row_sparse"), (nd, "csr")])
def test_array_of_an_array_is_a_copy(F, stype):
    x = nd.array([DATA]).tostype(stype)
    x.attach_grad()
    with autograd.record():
        y = F.array(x)
    y.backward()
    assert (y.stype, x.grad.asnumpy().tolist()) == (stype, [[1, 1]])
    x[:] = 0
    assert_close(y.asnumpy(), [DATA])


BY_NUMPY = {
    "ufunc": (onp.sqrt, onp.sqrt(DATA)),
    "function": (onp.cumsum, [1, 5]),
    "second operand": (lambda x: onp.maximum(nd.zeros(2), x), DATA),
    "reduction": (onp.add.reduce, 5),
    "norm": (onp.linalg.norm, 17**0.5),
    "list": (lambda x: onp.concatenate([x[:1], x[1:]]), DATA),
    "several results": (lambda x: onp.meshgrid(x)[0], DATA),
    "SciPy's ufunc": (scipy.special.erf, scipy.special.erf(DATA)),
}


@pytest.mark.parametrize("name", BY_NUMPY)
def test_numpy_computes_from_a_recorded_nd_array_and_refuses_the_gradient(name):
    (function, expected), x = BY_NUMPY[name], variable(DATA, F=nd)
    with autograd.record():
        y = function(x * 1)
        loss = nd.array(y.reshape(-1)) + x
    assert_close(y, expected)
    assert type(function(x)) is type(function(DATA))
    with refuses(NotImplementedError, "falls back to NumPy, so it has no gradient"):
        loss.backward()


@both_dialects
@pytest.mark.filterwarnings("error")
def test_logging_with_numpy_while_recording_leaves_the_gradient(F):
    x = variable(DATA, F=F)
    with autograd.record():
        loss = x * x
        logged = [onp.mean(onp.sqrt(loss)), onp.median(loss), onp.linalg.norm(loss), onp.nanmax(loss)]
        assert not onp.isnan(loss).any()
        assert f"{onp.median(loss):.2f} {round(float(onp.nansum(loss)))}" == "8.50 17"
    loss.backward()
    assert [float(number) for number in logged] == pytest.approx([2.5, 8.5, 257**0.5, 16])
    assert_close(x.grad, 2 * DATA)


@pytest.mark.parametrize("function", [onp.ones_like, lambda x: onp.sign(x.detach()), lambda x: onp.isfinite(x) * 1.0])
def test_what_needs_no_gradient_stays_numpys(function):
    x = variable(DATA, F=nd)
    with autograd.record():
        factor = function(x)
        y = x * nd.array(factor)
    y.backward()
    assert (type(factor), x.grad.tolist()) == (onp.ndarray, [1, 1])


@both_dialects
@pytest.mark.parametrize("function", [onp.fft.fft, lambda x: onp.cumsum(x, out=onp.empty(2, "float32"))])
def test_a_result_that_cannot_be_guarded_is_refused(F, function):
    x = variable(DATA, F=F)
    with autograd.record(), refuses(RuntimeError, "no gradient can pass"):
        function(x)


@both_dialects
@pytest.mark.parametrize("function", [scipy.special.logsumexp, scipy.stats.norm.logpdf, scipy.stats.entropy])
def test_scipy_refuses_a_recorded_array(F, function):
    x = variable(DATA, F=F)
    with autograd.record():
        assert_close(function(x.detach()), function(DATA))
        with refuses(RuntimeError, r"SciPy .* x\.detach\(\)"):
            function(x)
