#!/usr/bin/env python3
"""Race autodiff against PyTorch, ONNX Runtime and OpenVINO on real architectures, run as their users run them.

    arena.py --autodiff PY --torch PY [--onnxruntime PY] [--openvino PY] [--only gpt-train] [--goal 1.0] [--mean 1.2]

--torch also needs onnx and onnxscript, to export for the two runtimes. All load one seeded checkpoint, and compute in
float32. A turn gives its mean step, so that tracing and other pauses count. The first three results are checked, and
in inference each turn's last.

With --precision bfloat16 or int8 each library uses its own usual way to that precision, on the workloads that suit it.
"torch" and "autodiff-float32" stay float32, and are no peers; the error is then relative to the whole result's norm.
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

FLOAT32_CONTENDERS = ["torch", "autodiff-float32"]
PREDICTIONS = ["minilm-embed", "gpt-decode", "resnet50-infer", "mobilenetv2-infer"]
LOW_PRECISION_WORKLOADS = {"bfloat16": [*PREDICTIONS, "gpt-train", "unet-train"], "int8": PREDICTIONS}
# Networks of random filters amplify rounding, so for them this only tells a result from noise.
LOW_PRECISION_TOLERANCES = {"resnet50-infer": 0.5, "mobilenetv2-infer": 0.5}
LOW_PRECISION_TOLERANCE = 0.1


class Arena(driver.Suite):
    libraries = tuple(MODULES)
    precision = "float32"

    def add_options(self, parser):
        parser.add_argument("--precision", choices=["float32", *LOW_PRECISION_WORKLOADS], default="float32")

    def configure(self, args):
        self.precision = args.precision
        self.apart = () if args.precision == "float32" else FLOAT32_CONTENDERS
        return [f"--precision={args.precision}"]

    def contenders(self):
        if self.precision == "float32":
            return {name: contenders for name, (contenders, _) in WORKLOADS.items()}
        names = LOW_PRECISION_WORKLOADS[self.precision]
        return {name: [*FLOAT32_CONTENDERS, "torch-eager", *WORKLOADS[name][0][1:]] for name in names}

    def set_up(self, name, pythons, folder):
        export = ["--onnx"] if {"onnxruntime", "openvino"} & pythons.keys() else []
        return [pythons["torch"], Path(__file__).with_name("with_torch.py"), name, folder, *export]

    def prepare(self, contender, name, folder):
        module = importlib.import_module(MODULES[contender.partition("-")[0]])
        precision = "float32" if contender in FLOAT32_CONTENDERS else self.precision
        return module.prepare(contender.removesuffix("-float32"), name, folder, precision=precision)

    def turn(self, name, step, clock):
        contenders, count = WORKLOADS[name]
        start = clock()
        for _ in range(count):
            result = step()
        return (clock() - start) / count, [result] if contenders is INFERENCE else []

    def error(self, result, expected):
        if self.precision == "float32":
            return super().error(result, expected)
        return (((result - expected) ** 2).sum() / (expected**2).sum()) ** 0.5

    def tolerance(self, name):
        if self.precision != "float32":
            return LOW_PRECISION_TOLERANCES.get(name, LOW_PRECISION_TOLERANCE)
        return OUTPUT_TOLERANCE if WORKLOADS[name][0] is INFERENCE else LOSS_TOLERANCE


if __name__ == "__main__":
    sys.exit(driver.main(Arena(), __doc__))
