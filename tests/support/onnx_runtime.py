"""Running an exported file in ONNX Runtime, and comparing it with the block."""

import numpy as np
import pytest

import autodiff as mx
from autodiff.engine.flattening import leaves
from tests.support import assert_close


def runner(path):
    """A function from NumPy inputs to the file's outputs. The file must pass ONNX's checker."""
    onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    onnx.checker.check_model(str(path), full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(str(path), options)
    names = [x.name for x in session.get_inputs()]
    return lambda *inputs: session.run(None, dict(zip(names, map(np.asarray, inputs), strict=True)))


def operators_in(path):
    return [node.op_type for node in pytest.importorskip("onnx").load(path).graph.node]


def assert_same_results(found, expected):
    expected = list(leaves(expected))
    assert [x.dtype for x in found] == [x.dtype for x in expected]
    for ours, theirs in zip(found, expected, strict=True):
        assert_close(ours, theirs.asnumpy(), 1e-4 if ours.dtype == np.float32 else None)


def assert_exports(block, path, *calls, **options):
    """Export for the first of `calls`, which are tuples of arguments, and compare on all of them."""
    pytest.importorskip("onnx")
    run = runner(mx.onnx.export(block, path, *calls[0], **options))
    for arguments in calls:
        assert_same_results(run(*leaves(arguments)), block(*arguments))


def give_statistics(block):
    """Move scales, shifts and running statistics off 0 and 1, where a mix-up of them would not show."""
    random = np.random.default_rng(0)
    for parameter in block.collect_params(".*(gamma|beta|bias|running_mean|running_var|alpha)").values():
        parameter.set_data(parameter.data().asnumpy() + random.uniform(-0.2, 0.2, parameter.shape).astype("float32"))
