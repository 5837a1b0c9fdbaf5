"""What a record cannot say about network operators: state, randomness, memory, and corners."""

import tracemalloc

import numpy as np
import pytest

import autodiff as mx
from autodiff import nd, npx
from tests.support import assert_close, compiled, refuses, values


@pytest.mark.parametrize("wrap", [lambda function: function, compiled], ids=["eager", "compiled"])
def test_running_statistics_move_once_and_only_in_training(wrap):
    data, mean, variance = values(5, 2), nd.zeros(2), nd.ones(2)
    function = wrap(lambda x: nd.BatchNorm(x, nd.ones(2), nd.zeros(2), mean, variance, momentum=0.75))
    x = nd.array(data)
    x.attach_grad()
    with mx.autograd.record():
        out = function(x)
        function(nd.array(data[:0]))
    out.backward()
    inferred = function(x)
    assert_close(mean, data.mean(0) / 4)
    assert_close(variance, 0.75 + data.var(0) / 4)
    assert_close(inferred, (data - mean.asnumpy()) / np.sqrt(variance.asnumpy() + 1e-3))


def test_float16_data_keeps_its_dtype_and_sums_in_float32():
    x, ones = nd.full((1, 1, 40, 40), 300, dtype="float16"), nd.ones(1)
    with mx.autograd.train_mode():
        results = [nd.Pooling(x, global_pool=True, pool_type="avg"), nd.BatchNorm(x, ones, ones, ones * 0, ones * 1)]
    assert [(y.dtype, y.max().item()) for y in results] == [(np.float16, 300), (np.float16, 1)]


def repeated(x, *shape):
    return x.reshape([1] * len(shape)).broadcast_to(shape)


def class_of_a_large_anchor(one):
    box = one * nd.array([[[0, 0, 300, 300]]], dtype="float16")
    return nd.contrib.MultiBoxTarget(box, nd.concat(repeated(one, 1, 1, 1), box, dim=2), repeated(one, 1, 2, 1))[2]


FLOAT16_TOTALS = {
    "prod": (lambda x: (nd.array([[512], [512], [1 / 512]], dtype="float16") * repeated(x, 3, 2)).prod(0), 512),
    "Pooling_v1": (lambda x: nd.Pooling_v1(repeated(x * 300, 1, 1, 20, 20), (20, 20), "avg"), 300),
    "UpSampling": (
        lambda x: nd.UpSampling(
            *[repeated(x * n, 1, 1, 1, 1) for n in (2048, 1, 1)], scale=1, sample_type="nearest", multi_input_mode="sum"
        ),
        2050,
    ),
    "syrk": (lambda x: nd.linalg.syrk(repeated(x * 256, 1, 4), alpha=1 / 256), 1024),
    "col2im": (lambda x: nd.col2im(nd.array([[[2048], [1], [1]]], dtype="float16") * repeated(x, 1, 3, 3), 5, 3), 2050),
    "MultiBoxTarget": (class_of_a_large_anchor, 2),
}


@pytest.mark.parametrize("wrap", [lambda function: function, compiled], ids=["eager", "compiled"])
@pytest.mark.parametrize("name", FLOAT16_TOTALS)
def test_float16_partial_results_neither_overflow_nor_stall(name, wrap):
    function, expected = FLOAT16_TOTALS[name]
    result = wrap(function)(nd.ones(1, dtype="float16"))
    assert (result.dtype, result.max().item()) == (np.float16, expected)


def test_more_equal_maxima_than_float16_counts_share_the_gradient():
    x = nd.zeros(2**17, dtype="float16")
    x.attach_grad()
    with mx.autograd.record():
        largest = x.max()
    largest.backward()
    assert x.grad.sum().item() == 1


def test_rnn_drops_out_between_layers_only():
    def run(layers):
        identity = nd.array([1, 0] * layers + [0, 0] * layers)
        options = {"mode": "rnn_relu", "state_size": 1, "num_layers": layers, "p": 0.5}
        with mx.autograd.train_mode():
            return set(nd.RNN(nd.ones((8, 8, 1)), identity, nd.zeros((layers, 8, 1)), **options).asnumpy().flat)

    assert (run(1), run(2)) == ({1}, {0, 2})


def test_sequence_last_needs_memory_for_its_output_only():
    data, lengths = nd.zeros((500, 8, 250)), nd.full(8, 3)
    tracemalloc.start()
    nd.SequenceLast(data, lengths, use_sequence_length=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < data.size / 4


def test_a_window_past_the_edge_stays_finite():
    options = {"kernel": 1, "stride": 4, "pooling_convention": "full"}
    assert nd.Pooling(nd.ones((1, 1, 6)), **options).tolist() == [[[1, 1, np.finfo("float32").min]]]
    assert nd.Pooling(nd.ones((1, 1, 6)), pool_type="avg", **options).tolist() == [[[1, 1, 0]]]


def test_sampling_far_outside_an_image_reads_nothing():
    grid = nd.array([[[[1e30, -1e30, np.nan, 0]], [[0, 0, 0, 0]]]])
    for form in (nd.BilinearSampler, compiled(nd.BilinearSampler)):
        assert_close(form(nd.ones((1, 1, 3, 3)), grid), [[[[0, 0, np.nan, 1]]]])


@pytest.mark.parametrize("operator", [nd.ROIPooling, nd.contrib.ROIAlign])
def test_padding_and_regions_outside_give_zeros(operator):
    rois = nd.array([[-1, 0, 0, 2, 2], [0, 50, 50, 60, 60], [0, -60, -60, -50, -50], [0, 0, 0, 2, 2]])
    assert operator(nd.ones((1, 1, 4, 4)), rois, (1, 1), 1).reshape(-1).tolist() == [0, 0, 0, 1]


def test_detection_limits_count_exactly():
    assert nd.contrib.bipartite_matching(nd.array([[5, 6], [3, 4]]), threshold=0, topk=1)[0].tolist() == [1, -1]
    scores, anchors = nd.array([[[0.5, 0.75], [0.5, 0.25]]]), nd.array([[[0, 0, 0.5, 0.5], [0.5, 0.5, 1, 1]]])
    found = nd.contrib.MultiBoxDetection(scores, nd.zeros((1, 8)), anchors, background_id=1, nms_topk=1)
    assert found.tolist() == [[[0, 0.75, 0.5, 0.5, 1, 1], [-1] * 6]]


def test_npx_takes_the_keywords_of_both_generations(numpy_mode):
    x, ones = mx.np.ones((1, 1, 1)), mx.np.ones(1)
    assert npx.fully_connected(x=x, weight=x[0], num_hidden=1).item() == 1
    assert npx.fully_connected(data=x, weight=x[0], bias=ones, num_hidden=1).item() == 2
    assert npx.deconvolution(x, x, ones, kernel=(1,), num_filter=1).item() == 2
    assert npx.batch_norm(x=x, gamma=ones, beta=ones, running_mean=ones, running_var=ones).item() == 1


@pytest.mark.parametrize(("space", "name"), [(nd.contrib, "quantize"), (npx, "quantized_conv")])
def test_families_left_out_say_so(space, name):
    assert not hasattr(space, name)
    with refuses(NotImplementedError, "not supported"):
        getattr(space, name)


def test_npx_group_norm_has_the_default_eps_of_mxnet_2():
    result = mx.npx.group_norm(mx.np.array([[[-0.03, 0.03]]]), mx.np.ones(1), mx.np.zeros(1))
    assert result[0, 0, 1].item() == pytest.approx(0.03 / (0.03**2 + 1e-3) ** 0.5)
