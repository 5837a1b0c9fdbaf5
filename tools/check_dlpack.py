"""Check that arrays of both dialects share memory with PyTorch's tensors, both ways. It needs torch==2.13.0.

python tools/check_dlpack.py
"""

import gc
import itertools

import numpy as np
import torch

import autodiff as mx

DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"]


def check_sharing(dialect, dtype):
    ours, tensor = dialect.zeros((2, 3), dtype=dtype), torch.zeros((2, 3), dtype=getattr(torch, dtype))
    adopted = dialect.from_dlpack(tensor)
    pairs = [
        (ours, torch.from_dlpack(ours)),
        (ours[1], torch.from_dlpack(ours[1].to_dlpack_for_write())),
        (adopted, tensor),
        (mx.nd.from_dlpack(torch.utils.dlpack.to_dlpack(tensor)), tensor),
    ]
    for array, theirs in pairs:
        assert np.asarray(array, copy=False).ctypes.data == theirs.data_ptr()
        theirs.fill_(1)
        assert array.asnumpy().all() and np.dtype(array.dtype) == dtype
        array[...] = 0
        assert not theirs.any()


def check_lifetimes_and_strides(dialect):
    theirs, ours = torch.from_dlpack(dialect.ones(10**6)), dialect.from_dlpack(torch.ones(10**6))
    gc.collect()
    assert theirs.sum().item() == ours.sum().item() == 10**6
    turned = torch.arange(6.0).reshape(2, 3).T
    assert dialect.from_dlpack(turned).tolist() == turned.tolist()


def check_that_compiled_code_sees_a_write(dialect):
    layer = mx.gluon.nn.Dense(64, in_units=64, use_bias=False)
    layer.initialize("ones")
    layer.hybridize(strict=True)
    x = dialect.ones((64, 64))
    layer(x)
    weight = torch.from_dlpack(layer.weight.data())
    for value in (2, 3):
        weight.fill_(value)
        assert (layer(x).asnumpy() == 64 * value).all()


if __name__ == "__main__":
    for dialect, dtype in itertools.product([mx.np, mx.nd], DTYPES):
        check_sharing(dialect, dtype)
    for dialect in (mx.np, mx.nd):
        check_lifetimes_and_strides(dialect)
        check_that_compiled_code_sees_a_write(dialect)
    print("ok")
