import os
import subprocess
import sys
import traceback

import numpy
import pytest

import autodiff as mx
from autodiff import autograd, gluon, np, npx
from autodiff.gluon import nn
from tests.support import Apply, compiled, dense, eager_and_compiled, refuses, variable

pytestmark = pytest.mark.usefixtures("numpy_mode")


def length(x):
    squares = (x * x).sum()
    return np.sqrt(squares) + 1


@eager_and_compiled
@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: np.tanh(np.log(x - 1)), r"np.log made a NaN from finite values.* at .*test_debugging.py:\d+ .*tanh"),
        (lambda x: np.tanh(1 / x), "np.true_divide made an infinity from finite values"),
        (
            lambda x: npx.softmax(np.where(x > 0, x, -np.inf)),
            "npx.softmax made a NaN from an infinity that it was given",
        ),
        (length, r"the gradient of np.sqrt made an infinity .*\(return np.sqrt\(squares\) \+ 1\)"),
    ],
)
def test_the_first_operator_to_make_an_anomaly_is_named(form, function, message):
    function, x = form(function), variable(numpy.zeros(2, "float32"))

    def step():
        with autograd.record():
            y = function(x)
        y.backward()

    step()
    with refuses(FloatingPointError, message), autograd.detect_anomaly():
        step()
    step()


def test_a_nan_in_a_parameter_is_traced_to_its_block():
    net = nn.HybridSequential(nn.Identity(), nn.HybridSequential(dense(numpy.float32([[np.nan]]))))
    net.hybridize(strict=True)
    with refuses(FloatingPointError, r"was given a NaN in HybridSequential\.1\.0 at"), autograd.detect_anomaly():
        net(np.ones((1, 1)))
    with autograd.detect_anomaly(allow_nan_inputs=True):
        assert np.isnan(net(np.ones((1, 1)))).all()


def test_a_gradient_that_goes_straight_to_a_large_weight_is_checked():
    layer = dense(numpy.zeros((256, 256), "float32"))
    with refuses(FloatingPointError, "gradient of npx.fully_connected made an infinity"), autograd.detect_anomaly():
        with autograd.record():
            y = layer(np.full((1, 256), 1e30)) * 1e30
        y.backward()


def test_masks_are_no_anomaly_and_gradients_stay_right():
    x = variable(numpy.float32([1, 1, -1]))
    with autograd.detect_anomaly(), autograd.detect_anomaly():
        with autograd.record():
            y = npx.softmax(np.where(x > 0, x, -np.inf) * 2)[0] + npx.masked_log_softmax(x, x > 0)[0]
        y.backward()
    assert x.grad.tolist() == [1, -1, 0]


def test_checks_outlast_a_profile():
    with refuses(FloatingPointError, "np.log"), autograd.detect_anomaly():
        with mx.profiler.Profile():
            pass
        np.log(np.zeros(1))


@eager_and_compiled
def test_values_are_printed_once_a_call_and_in_order(form, capsys):
    weight = np.ones(1)

    def function(x):
        npx.debug_print("unused {}:", x + 1, "and", 7, x > 1)
        npx.debug_print(weight)
        return npx.debug_print(x * 2) * x

    function = form(function)
    for value in (1, 2):
        x = variable(numpy.float32([value]))
        with autograd.record():
            y = function(x)
        y.backward()
        assert x.grad.item() == 4 * value
    function(x), function(x)
    second = "unused {}: [3.] and 7 [ True]\n[1.]\n[4.]\n"
    assert capsys.readouterr().out == "unused {}: [2.] and 7 [False]\n[1.]\n[2.]\n" + second * 3


def test_values_are_printed_at_each_step_of_a_loop(capsys):
    def step(x, total):
        npx.debug_print("total", total)
        return x, total + x

    compiled(lambda x: npx.foreach(step, x, np.zeros(()))[1])(np.array([2, 3, 4]))
    assert capsys.readouterr().out == "total 0.0\ntotal 2.0\ntotal 5.0\n"


FAILING = """
import autodiff as mx
net = mx.gluon.nn.HybridLambda(lambda x: x @ x)
net.hybridize()
net(mx.np.ones((2, 3)))
"""


def test_a_caught_error_has_only_the_users_frames(monkeypatch):
    with pytest.raises(mx.MXNetError) as caught:
        compiled(lambda x: x @ x)(np.ones((2, 3)))
    frames = traceback.extract_tb(caught.value.__traceback__)
    assert [frame.name for frame in frames] == [sys._getframe().f_code.co_name, Apply.forward.__name__, "<lambda>"]
    monkeypatch.setenv("AUTODIFF_FULL_TRACEBACKS", "1")
    assert traceback.extract_tb(caught.value.__traceback__)[-1].filename.startswith(mx.__path__[0])


def test_python_and_ipython_show_only_the_users_frames(tmp_path):
    pytest.importorskip("IPython")
    shell = "from IPython import InteractiveShell as Shell; Shell.instance(colors='nocolor').run_cell"
    script = f"import autodiff\n{shell}({FAILING!r})\n{FAILING}"
    settings = os.environ | {"IPYTHONDIR": str(tmp_path)}
    shown = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=settings)
    for text in (shown.stdout, shown.stderr):
        assert "<lambda>" in text and "inner sizes differ" in text
        assert f"autodiff{os.sep}" not in text and len(text.splitlines()) < 25


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gluon.Trainer([], "adam", {"lr": 1, "weight_decay": 0}), "learning_rate for lr, wd for weight_decay"),
        (lambda: mx.optimizer.AdamW(betas=(0.9, 0.99)), "beta1 and beta2"),
        (lambda: np.ones(2).sum(dim=0), "Write axis for dim"),
        (lambda: np.ones(2, requires_grad=True), "attach_grad"),
        (lambda: nn.Dense(3, 4), r"Dense\(4, in_units=3\)"),
        (lambda: nn.Linear, "write Dense"),
    ],
)
def test_a_habit_from_pytorch_gets_our_spelling(call, message):
    with pytest.raises((TypeError, AttributeError), match=message):
        call()


def test_an_overflow_is_found_beside_a_mask_and_in_a_sum_of_gradients():
    x = variable(numpy.float16([1e-3]))
    with autograd.detect_anomaly():
        with refuses(FloatingPointError, r"^np\.exp made an infinity from finite values"):
            np.exp(np.array([1000, -numpy.inf]))
        with autograd.record():
            y = x * 4e4 + x * 4e4
        with refuses(FloatingPointError, "the sum of an array's gradients made an infinity"):
            y.backward()
