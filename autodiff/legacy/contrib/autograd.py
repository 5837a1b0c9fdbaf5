"""`contrib.autograd`: the API before `autograd`, in which training and recording are one switch."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from autodiff import autograd
from autodiff.autograd import mark_variables
from autodiff.core.errors import ArgumentTypeError
from autodiff.core.modes import switched
from autodiff.engine.array import Array

__all__ = [
    "TrainingStateScope", "backward", "compute_gradient", "grad", "grad_and_loss", "mark_variables", "set_is_training",
    "test_section", "train_section",
]  # fmt: skip


def set_is_training(is_train: bool) -> bool:
    """Switch both training and recording, and say whether training was on."""
    autograd.set_recording(is_train)
    return autograd.set_training(is_train)


def TrainingStateScope(enter_state: bool) -> switched:
    """A `with` block in which training and recording are both on, or both off."""
    return autograd.record() if enter_state else autograd.pause()


def train_section() -> switched:
    """`autograd.record()`."""
    return autograd.record()


def test_section() -> switched:
    """`autograd.pause()`."""
    return autograd.pause()


def backward(outputs: Any, out_grads: Any = None, retain_graph: bool = False) -> None:
    """`autograd.backward`."""
    autograd.backward(outputs, out_grads, retain_graph)


def compute_gradient(outputs: Any) -> None:
    """`autograd.backward`."""
    autograd.backward(outputs)


def grad_and_loss(func: Callable[..., Any], argnum: int | Sequence[int] | None = None) -> Callable[..., Any]:
    """A function that gives the gradients of `func` for the arguments at `argnum`, by default all, and its result."""

    @functools.wraps(func)
    def differentiated(*args: Any) -> tuple[list[Any], Any]:
        positions = range(len(args)) if argnum is None else [argnum] if isinstance(argnum, int) else argnum
        variables = [args[position] for position in positions]
        for variable in variables:
            if not isinstance(variable, Array):
                raise ArgumentTypeError(f"grad: got a {type(variable).__name__}. Choose the arrays with argnum.")
            variable.attach_grad()
        with autograd.record():
            outputs = func(*args)
        autograd.backward(outputs)
        return [variable.grad for variable in variables], outputs

    return differentiated


def grad(func: Callable[..., Any], argnum: int | Sequence[int] | None = None) -> Callable[..., Any]:
    """As `grad_and_loss`, with the gradients alone."""
    both = grad_and_loss(func, argnum)
    return functools.wraps(func)(lambda *args: both(*args)[0])
