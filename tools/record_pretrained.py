"""Record PyTorch's logits for the weights of timm/resnet18.a1_in1k, for tests/gluon/test_model_zoo.py.

    python tools/record_pretrained.py model.safetensors

It needs torch==2.13.0 and safetensors. The file is the one that `hf download timm/resnet18.a1_in1k` fetches.
"""

import pathlib
import sys

import numpy as np
import torch
from safetensors.torch import load_file
from torch.nn import functional as F


def logits(weights, x):
    def normalized(x, convolution, norm, stride=1):
        kernel = weights[f"{convolution}.weight"]
        statistics = [weights[f"{norm}.{role}"] for role in ("running_mean", "running_var", "weight", "bias")]
        return F.batch_norm(F.conv2d(x, kernel, None, stride, kernel.shape[-1] // 2), *statistics)

    x = F.max_pool2d(normalized(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
    for unit in [f"layer{stage}.{number}" for stage in range(1, 5) for number in range(2)]:
        shrinks = f"{unit}.downsample.0.weight" in weights
        y = normalized(x, f"{unit}.conv1", f"{unit}.bn1", 1 + shrinks).relu()
        shortcut = normalized(x, f"{unit}.downsample.0", f"{unit}.downsample.1", 2) if shrinks else x
        x = (normalized(y, f"{unit}.conv2", f"{unit}.bn2") + shortcut).relu()
    return F.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"])


if __name__ == "__main__":
    images = np.random.default_rng(0).integers(-2, 3, (2, 3, 64, 64), dtype="int8")
    found = logits(load_file(sys.argv[1]), torch.from_numpy(images).float())
    fixture = pathlib.Path(__file__).parents[1] / "tests" / "fixtures" / "resnet18_a1_in1k.npz"
    np.savez_compressed(fixture, images=images, logits=found.numpy())
