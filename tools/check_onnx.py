"""Export networks with a free batch axis, and compare ONNX Runtime with autodiff at two batch sizes.

    python -m tools.check_onnx race|zoo [NAME ...]
    python -m tools.check_onnx FOLDER

A folder is laid out as for check_models.py, and its models are also compared with MXNet's stored outputs.
Each file must pass ONNX's checker, and agree within 1e-4 of the largest output.
"""

import importlib
import pathlib
import sys
import tempfile

import numpy as np

import autodiff as mx
from autodiff.engine.flattening import leaves
from autodiff.gluon.model_zoo import model_store, vision
from tests.support.onnx_runtime import give_statistics, runner
from tools.check_models import models_in

# The smallest images that each family takes; the others take any.
SIDES = {"alexnet": 63, "densenet": 221, "inception": 299, "squeezenet": 224}


def two_batches(shape):
    return [[np.random.default_rng(size).standard_normal((size, *shape[1:]), "float32")] for size in (1, 3)]


def race(names, path):
    sys.path.insert(0, str(pathlib.Path(__file__).parents[1] / "benchmarks"))
    mx.npx.set_np()
    for name, workload in importlib.import_module("workloads").WORKLOADS.items():
        if name in names or not names:
            net = importlib.import_module("with_gluon").build(workload, mx)
            give_statistics(net)
            mx.onnx.export(net, path, mx.np.zeros(workload.input_shape))
            yield name, [(x, net(mx.np.array(*x))) for x in two_batches(workload.input_shape)]


def zoo(names, path):
    for name in names or model_store._model_sha1:
        side = next((side for family, side in SIDES.items() if name.startswith(family)), 32)
        net = vision.get_model(name, classes=10)
        net.initialize(mx.init.Xavier(factor_type="in", magnitude=3))
        net.infer_shape(example := mx.nd.zeros((1, 3, side, side)))
        give_statistics(net)
        mx.onnx.export(net, path, example)
        yield name, [(x, net(mx.nd.array(*x))) for x in two_batches(example.shape)]


def saved(folder, path):
    for prefix, inputs, outputs in models_in(folder):
        files, arrays = (f"{prefix}-symbol.json", f"{prefix}-0000.params"), list(inputs.values())
        mx.onnx.export_model(*files, [x.shape for x in arrays], np.float32, path, dynamic=True)
        net = mx.gluon.SymbolBlock.imports(files[0], list(inputs), files[1])
        more = [np.concatenate([x, x * 0.5, x * 0.7]) for x in arrays]
        yield prefix, [(arrays, outputs), (more, net(*map(mx.nd.array, more)))]


def main(source, *names):
    failed = False
    with tempfile.TemporaryDirectory() as folder:
        path = pathlib.Path(folder, "model.onnx")
        for name, calls in (
            {"race": race, "zoo": zoo}[source](names, path) if source in ("race", "zoo") else saved(source, path)
        ):
            run = runner(path)
            pairs = [pair for x, y in calls for pair in zip(run(*x), map(np.asarray, leaves(y)), strict=True)]
            error = np.max([np.abs(a - b).max() / np.abs(b).max() if a.shape == b.shape else np.inf for a, b in pairs])
            failed |= not error < 1e-4
            print(f"{'ok' if error < 1e-4 else 'WRONG':5} {error:8.1e} {name}", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
