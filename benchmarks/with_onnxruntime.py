"""The inference workloads in ONNX Runtime, with all of its graph optimisations.

    with_onnxruntime.py WORKLOAD FILE

exports a workload's Gluon network. Its shapes are fixed, as they are for the other compilers in the race.
"""

import importlib
import itertools
import os
import sys

from workloads import WORKLOADS, batches


def export(workload, path):
    mx = importlib.import_module("autodiff")
    mx.npx.set_np()
    net = importlib.import_module("with_gluon").build(workload, mx)
    mx.onnx.export(net, path, mx.np.zeros(workload.input_shape), batch_axis=None)


def prepare(workload, path):
    onnxruntime = importlib.import_module("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))  # by default it counts the host's cores
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    data = itertools.cycle([{"data": x} for x, _ in batches(workload)])
    return lambda: float(session.run(["output"], next(data))[0][0, 0])


if __name__ == "__main__":
    export(WORKLOADS[sys.argv[1]], sys.argv[2])
