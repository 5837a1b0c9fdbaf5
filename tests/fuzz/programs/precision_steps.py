"""Steps in low precision: layers under autocast, and layers with int8 weights."""

import math

import autodiff as mx
from tests.fuzz.programs import network_steps as N
from tests.fuzz.programs.builder import require


def autocast(b, x):
    """Products, and what follows them, in a `with` block."""
    require(x.dtype == "float32")
    dtype, start = b.pick(["bfloat16", "bfloat16", "float16"]), len(b.lines)
    with mx.amp.autocast(dtype):
        y = b.pick([N.dense, N.convolve, N.product, N.attention])(b, x)
    b.lines[start:] = [f"with amp.autocast({dtype!r}):", *[f"    {line}" for line in b.lines[start:]]]
    return y


def int8_layer(b, x):
    require(x.real and x.ndim >= 2)
    units, activations = b.size(), b.pick(["uint8", "int8", "float"])
    if x.ndim in (3, 4) and b.chance(50):
        kernel, stride, pad = N.window(b, x.ndim - 2)
        name, shape = "int8_convolution", (units, x.shape[1], *kernel)
        options = f"kernel={kernel}, stride={stride}, pad={pad}, num_filter={units}"
    else:
        name, shape, options = "int8_fully_connected", (units, x.shape[-1]), f"num_hidden={units}, flatten=False"
    fixed = {"grad": False, "captured": True}
    weight = b.input(shape, "int8", **fixed)
    scale = b.input((units,), "float32", "positive", scale=0.5 ** (2 + math.prod(shape[1:]).bit_length() // 2), **fixed)
    bias = b.input((units,), x.dtype, **fixed)
    is_calibrated = activations != "float" and b.chance(50)
    limits = f"{b.spell('np', 'nd')}.array([-1.5, 2.25])" if is_calibrated else None
    return b.let(
        f"{b.spell('npx', 'nd.contrib')}.{name}({x}.detach(), {weight}, {scale}, {bias}, {limits}, {options}, "
        f"activations={activations!r}, calibrated={is_calibrated})"
    )
