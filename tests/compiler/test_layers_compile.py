"""Network layers run as kernels, forward and backward, and repeated work reuses them."""

import pytest

import autodiff as mx
from autodiff import autograd, nd
from autodiff.backends.cpu.runtime.table import KernelCall
from autodiff.compiler.steps import HostCall
from autodiff.gluon import nn, rnn
from tests.support import Apply, assert_close, values

IMAGE, SEQUENCE = (2, 4, 6, 6), (5, 2, 4)


def with_lengths(layer):
    block = Apply(lambda x: layer(x, sequence_length=nd.array([5, 3], dtype="int32")))
    block.layer = layer
    return block


def activations():
    net, names = nn.HybridSequential(), ["relu", "sigmoid", "tanh", "softrelu", "softsign", "log_sigmoid", "mish"]
    net.add(*map(nn.Activation, names), nn.LeakyReLU(0.1), nn.PReLU(), nn.SELU(), nn.SiLU(), Apply(nd.log_softmax))
    return net


LAYERS = {
    "conv1d": (lambda: nn.Conv1D(3, 3, strides=2, dilation=2), (2, 4, 9)),
    "conv2d_grouped": (lambda: nn.Conv2D(6, 3, padding=1, groups=2), IMAGE),
    "conv2d_channels_last": (lambda: nn.Conv2D(6, 3, groups=6, layout="NHWC"), IMAGE),
    "conv3d": (lambda: nn.Conv3D(2, 2), (*IMAGE, 3)),
    "conv2d_transpose": (lambda: nn.Conv2DTranspose(3, 3, strides=2), IMAGE),
    "conv1d_transpose": (lambda: nn.Conv1DTranspose(3, 3, strides=2, dilation=2, output_padding=1), (2, 4, 9)),
    "conv3d_transpose": (lambda: nn.Conv3DTranspose(2, 2, strides=2), (*IMAGE, 3)),
    "depthwise_transpose": (lambda: nn.Conv2DTranspose(4, 3, padding=1, groups=4, layout="NHWC"), (2, 6, 6, 4)),
    "conv3d_channels_last": (lambda: nn.Conv3D(2, 2, layout="NDHWC"), (*IMAGE, 3)),
    "conv2d_wide": (lambda: nn.Conv2D(32, 3, padding=1), (2, 32, 24, 24)),
    "activations": (activations, IMAGE),
    "global_average_pool": (nn.GlobalAvgPool2D, IMAGE),
    "average_pool3d": (lambda: nn.AvgPool3D(ceil_mode=True), (*IMAGE, 3)),
    "max_pool": (lambda: nn.MaxPool2D(3, 2, 1), IMAGE),
    "average_pool": (lambda: nn.AvgPool2D(3, 2, 1, count_include_pad=False), IMAGE),
    "global_pool": (nn.GlobalMaxPool2D, IMAGE),
    "batch_norm": (nn.BatchNorm, IMAGE),
    "layer_norm": (nn.LayerNorm, IMAGE),
    "group_norm": (lambda: nn.GroupNorm(2), IMAGE),
    "instance_norm": (nn.InstanceNorm, IMAGE),
    "embedding": (lambda: nn.Embedding(2, 5), SEQUENCE),
    "gelu": (nn.GELU, IMAGE),
    "elu": (nn.ELU, IMAGE),
    "swish": (nn.Swish, IMAGE),
    "attention": (lambda: Apply(lambda x: nd.softmax(nd.batch_dot(x, x, transpose_b=True))), SEQUENCE),
    "masked_softmax": (lambda: Apply(lambda x: mx.npx.masked_softmax(x, x.as_np_ndarray() > 1)), SEQUENCE),
    "joins": (lambda: Apply(lambda x: nd.concat(*nd.split(x, 2, axis=2), x[:, :, 1:], dim=2)), SEQUENCE),
    "take_and_pick": (lambda: Apply(lambda x: nd.take(x, x[0, 0]).sum() + nd.pick(x, x[:, :, 0])), SEQUENCE),
    "rnn": (lambda: rnn.RNN(3, num_layers=2), SEQUENCE),
    "gru": (lambda: with_lengths(rnn.GRU(3, bidirectional=True, use_sequence_length=True)), SEQUENCE),
    "lstm": (lambda: with_lengths(rnn.LSTM(3, 2, bidirectional=True, use_sequence_length=True)), SEQUENCE),
}


def trained_plan(block, shape):
    block.initialize()
    block.hybridize(strict=True)
    x = abs(nd.array(values(*shape)))
    x.attach_grad()
    with autograd.record():
        plan = (out := block(x))._link[0].lease.plan
    out.backward()
    return plan


def steps_of(plan):
    return [*plan.forward_table.steps, *plan.backward_table.steps]


@pytest.mark.parametrize("name", LAYERS)
def test_no_host_step(name):
    make, shape = LAYERS[name]
    plan = trained_plan(make(), shape)
    assert plan.backward_table.steps
    assert not [step.note for step in steps_of(plan) if isinstance(step, HostCall) and not step.unless]


def test_a_longer_unrolled_cell_needs_no_more_kernels():
    def kernels(steps):
        cell = rnn.LSTMCell(16)
        block = Apply(lambda x: cell.unroll(steps, x, merge_outputs=True)[0])
        block.cell = cell
        return {
            id(step.library) for step in steps_of(trained_plan(block, (8, steps, 16))) if isinstance(step, KernelCall)
        }

    assert len(kernels(32)) <= len(kernels(16))


def test_a_timed_table_gives_the_same_results_and_a_time_for_each_step():
    block, x = Apply(lambda x: nd.softmax(x * 2)), nd.array(values(3, 5))
    block.hybridize(strict=True)
    expected, plan = block(x), block._trace_cache.latest.differentiable.plan
    plan.forward_table = table = plan.forward_table.timed()
    assert_close(block(x), expected)
    assert [len(times) for times in table.times] == [1] * len(table.steps)
