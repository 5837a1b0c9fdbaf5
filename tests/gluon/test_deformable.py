import numpy as np
import pytest

import autodiff as mx
from autodiff.gluon import nn
from tests.support import assert_close, refuses, values

LAYERS = [nn.DeformableConvolution, mx.gluon.contrib.cnn.ModulatedDeformableConvolution]


@pytest.mark.parametrize("layer", LAYERS)
def test_new_layer_is_a_plain_convolution_whose_offsets_can_move_it(layer, space):
    x = space.array(values(2, 4, 5, 6))
    deformable = layer(6, 3, padding=1, groups=2, num_deformable_group=2, activation="tanh")
    plain = nn.Conv2D(6, 3, padding=1, groups=2, activation="tanh")
    deformable.initialize()
    found = deformable(x)
    plain.load_dict({"weight": deformable.deformable_conv_weight.data(), "bias": np.zeros(6, "float32")})
    assert type(found) is type(x)
    assert_close(found, plain(x))
    deformable.offset_bias.data()[1:36:2] = 1  # every tap looks one pixel to the right
    assert_close(deformable(x)[..., :-1], plain(x)[..., 1:])


def test_parameters_have_mxnets_names_and_shapes():
    layer = nn.ModulatedDeformableConvolution(4, 3, groups=2, num_deformable_group=2, use_bias=False, in_channels=4)
    assert {name: x.shape for name, x in layer.collect_params().items()} == {
        "modulated_deformable_conv0_offset_weight": (54, 2, 3, 3),
        "modulated_deformable_conv0_offset_bias": (54,),
        "modulated_deformable_conv0_deformable_conv_weight": (4, 2, 3, 3),
    }
    with refuses(ValueError, "27 channels of the offsets"):
        nn.ModulatedDeformableConvolution(4, 3, groups=2)


def test_offsets_on_the_last_pixel_have_mxnets_gradient():
    image, offset = mx.nd.arange(1, 10).reshape(1, 1, 3, 3), mx.nd.zeros((1, 2, 3, 3))
    offset.attach_grad()
    with mx.autograd.record():
        y = mx.nd.contrib.DeformableConvolution(
            image, offset, mx.nd.ones((1, 1, 1, 1)), kernel=(1, 1), num_filter=1, no_bias=True
        )
    y.backward()
    assert offset.grad.reshape(2, 9).tolist() == [[3, 3, 3, 3, 3, 3, 0, 0, 0], [1, 1, 0, 1, 1, 0, 1, 1, 0]]


@pytest.mark.parametrize("layer", LAYERS)
def test_a_nan_in_the_corner_does_not_reach_the_padding(layer):
    deformable, x = layer(1, 3, padding=1, in_channels=1), mx.nd.ones((1, 1, 5, 5))
    deformable.initialize()
    x[0, 0, 0, 0] = np.nan
    assert np.argwhere(np.isnan(deformable(x).asnumpy()[0, 0])).tolist() == [[0, 0], [0, 1], [1, 0], [1, 1]]
