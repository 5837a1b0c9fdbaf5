"""Function transforms, with JAX's conventions. They compose with each other, with blocks and with the tape."""

from autodiff.transforms.checkpoints import checkpoint
from autodiff.transforms.compiling import jit
from autodiff.transforms.derivatives import grad, hessian, jacobian, jvp, value_and_grad, vjp
from autodiff.transforms.mapping import vmap

__all__ = ["checkpoint", "grad", "hessian", "jacobian", "jit", "jvp", "value_and_grad", "vjp", "vmap"]
