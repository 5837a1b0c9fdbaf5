"""gluoncv2's models and their inputs. As a script under the real MXNet, it saves their weights and outputs.

python gluoncv2_models.py SITE_PACKAGES FOLDER NAME...
"""

import importlib
import pathlib
import sys

import numpy as np

# One of the smallest members of each family.
_NAMES = """
    nin_cifar10 resnet20_cifar10 octresnet20_ad2_cifar10 shakeshakeresnet20_2x16d_cifar10 densenet40_k12_bc_cifar10
    diaresnet20_cifar10 resnext20_16x4d_cifar10 rir_cifar10 ror3_56_cifar10 sepreresnet20_cifar10 wrn20_10_1bit_cifar10
    xdensenet40_2_k24_bc_cifar10 bagnet9 bam_resnet18 cbam_resnet18 channelnet condensenet74_c8_g8 darknet_tiny darts
    dicenet_wd5 diracnet18v2 dla46xc dpn68 efficientnet_b0b espnetv2_wd2 hardnet39ds hrnet_w18_small_v1
    ibnb_resnet50 igcv3_wd4 menet108_8x1_g3 mixnet_s mnasnet_small mobilenet_wd4 mobilenetv3_small_w7d20 nasnet_4a1056
    peleenet resnestabc14 shufflenet_g1_wd4 shufflenetv2_wd2 sqnxt23_w1 squeezenet_v1_1 fastscnn_cityscapes
    lffd20x5s320v2_widerface voca8flame
"""
NAMES = _NAMES.split()


def build(name):
    from gluoncv2.model_provider import get_model

    return get_model(name, **{"in_size": (256, 256)} if name.endswith("cityscapes") else {})


def inputs(name, net):
    """A batch of two."""
    normal = np.random.RandomState(0).standard_normal
    if name.startswith("voca"):
        return [normal((2, 1, 16, 29)), [0, 3]]
    return [normal((2, 3, *net.in_size))]


def flattened(outputs):
    return [x for part in outputs for x in flattened(part)] if isinstance(outputs, list | tuple) else [outputs]


def record(name, folder):
    import mxnet as mx

    mx.random.seed(0)
    np.random.seed(0)
    net = build(name)
    net.initialize(mx.init.Xavier("gaussian", "in", 1.5))
    given = [mx.nd.array(x) for x in inputs(name, net)]
    net(*given)
    # Biases and statistics start at 0 and 1, which would hide a mistake in their use.
    for key, parameter in net.collect_params().items():
        if key.endswith(("bias", "beta", "mean", "gamma", "var")):
            parameter.set_data(parameter.data() + mx.nd.random.uniform(-0.02, 0.02, parameter.shape))
    net.save_parameters(str(folder / f"{name}.params"))
    np.savez(folder / name, *[x.asnumpy() for x in flattened(net(*given))])


if __name__ == "__main__":
    importlib.import_module("mxnet")  # first, or it would try the other environment's onnx
    sys.path.append(sys.argv[1])  # last, so that it supplies gluoncv2 alone
    for name in sys.argv[3:]:
        record(name, pathlib.Path(sys.argv[2]))
