"""`nd.sparse`: arrays that store only some of their elements, and the operators that MXNet lists for them."""

from autodiff.ndarray.creation import cast_storage, zeros_like
from autodiff.ndarray.elementwise import (
    ElementWiseSum,
    abs,
    add_n,
    arccos,
    arccosh,
    arcsin,
    arcsinh,
    arctan,
    arctanh,
    broadcast_add,
    broadcast_div,
    broadcast_minus,
    broadcast_mul,
    broadcast_plus,
    broadcast_sub,
    cbrt,
    ceil,
    clip,
    cos,
    cosh,
    degrees,
    digamma,
    elemwise_add,
    elemwise_div,
    elemwise_mul,
    elemwise_sub,
    exp,
    expm1,
    fix,
    floor,
    gamma,
    gammaln,
    log,
    log1p,
    log2,
    log10,
    log_sigmoid,
    mish,
    negative,
    radians,
    relu,
    rint,
    round,
    rsqrt,
    sigmoid,
    sign,
    sin,
    sinh,
    sqrt,
    square,
    tan,
    tanh,
    trunc,
)  # fmt: skip
from autodiff.ndarray.output_layers import (
    LinearRegressionOutput,
    LogisticRegressionOutput,
    MAERegressionOutput,
    make_loss,
    stop_gradient,
)  # fmt: skip
from autodiff.ndarray.products import dot
from autodiff.ndarray.reductions import mean, norm, sum
from autodiff.ndarray.selection import where
from autodiff.ndarray.slicing import concat, slice
from autodiff.ndarray.sparse.arrays import *
from autodiff.ndarray.sparse.creation import *
from autodiff.ndarray.sparse.operators import *
from autodiff.ndarray.updates import adam_update, ftrl_update, sgd_mom_update, sgd_update
from autodiff.operators.layers import Embedding, FullyConnected
