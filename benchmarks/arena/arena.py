#!/usr/bin/env python3
"""Race autodiff against PyTorch, ONNX Runtime and OpenVINO on real architectures, run as their users run them.

    arena.py --autodiff PY --torch PY [--onnxruntime PY] [--openvino PY] [--only gpt-train] [--goal 1.0] [--mean 1.2]

--torch also needs onnx and onnxscript, to export for the two runtimes. All load one seeded checkpoint, and compute in
float32. A turn gives its mean step, so that tracing and other pauses count. The first three results are checked, and
in inference each turn's last.
"""

import importlib
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))
import driver

INFERENCE = ["torch", "torch-compile", "onnxruntime", "openvino", "autodiff-eager", "autodiff"]
TRAINING = ["torch", "torch-compile", "autodiff-eager", "autodiff", "autodiff-jit"]
UNCOMPILED = ["torch", "autodiff-eager", "autodiff"]  # torch.compile has no second derivatives or sparse gradients
WORKLOADS = {  # the contenders, and the steps in a turn
    "minilm-embed": (INFERENCE, 1),
    "gpt-decode": (INFERENCE, 1),
    "gpt-train": (TRAINING, 1),
    "resnet50-infer": (INFERENCE, 4),
    "mobilenetv2-infer": (INFERENCE, 25),
    "unet-train": (TRAINING, 2),
    "recommender-train": (UNCOMPILED, 10),
    "pinn-train": ([*UNCOMPILED, "autodiff-jit"], 10),
    "eager-mix": (["torch", "autodiff"], 30),
}
MODULES = {"torch": "with_torch", "autodiff": "with_gluon", "onnxruntime": "with_onnx", "openvino": "with_onnx"}
OUTPUT_TOLERANCE, LOSS_TOLERANCE = 5e-4, 2e-5


class Arena(driver.Suite):
    libraries = tuple(MODULES)

    def contenders(self):
        return {name: contenders for name, (contenders, _) in WORKLOADS.items()}

    def set_up(self, name, pythons, folder):
        export = ["--onnx"] if {"onnxruntime", "openvino"} & pythons.keys() else []
        return [pythons["torch"], Path(__file__).with_name("with_torch.py"), name, folder, *export]

    def prepare(self, contender, name, folder):
        return importlib.import_module(MODULES[contender.partition("-")[0]]).prepare(contender, name, folder)

    def turn(self, name, step, clock):
        contenders, count = WORKLOADS[name]
        start = clock()
        for _ in range(count):
            result = step()
        return (clock() - start) / count, [result] if contenders is INFERENCE else []

    def tolerance(self, name):
        return OUTPUT_TOLERANCE if WORKLOADS[name][0] is INFERENCE else LOSS_TOLERANCE


if __name__ == "__main__":
    sys.exit(driver.main(Arena(), __doc__))
