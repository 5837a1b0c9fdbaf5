"""Record files that MXNet writes, and what it computes from them, as tests/fixtures/model_files_<generation>.npz.

Run it from the repository's root, once with MXNet 1.9.1 and once with 2.0.0b1: `python -m tools.record_model_files`.
"""

import json
import os
import pathlib
import tempfile

import mxnet as mx
import numpy as np

from tests.symbol import programs

GENERATION = int(mx.__version__[0])
TARGET = pathlib.Path(f"tests/fixtures/model_files_{GENERATION}.npz").resolve()
SPARSE = np.array([[0, 1, 0], [0, 0, 0], [2, 0, 3]], "float32")
array = mx.nd.array if GENERATION == 1 else mx.np.array


def export(name, net, data):
    net.initialize()
    net(array(data))
    for seed, parameter in enumerate(net.collect_params().values()):
        parameter.set_data(array(0.6 + programs.draw(*parameter.shape, seed=seed) / 2))
    net.hybridize()
    output = net(array(data)).asnumpy()
    net.save_parameters(f"{name}.params")
    net.export(name)
    return {name: output}


def record_both():
    sparse = {stype: mx.nd.array(SPARSE).tostype(stype) for stype in ("csr", "row_sparse")}
    with mx.util.np_array(False), mx.util.np_shape(False):
        mx.nd.save("sparse.params", sparse | {"none": mx.nd.zeros((3, 3)).tostype("csr")})
        mx.nd.save("dtypes.params", [mx.nd.array([1, 2], dtype=x) for x in ("f2", "f4", "f8", "u1", "i1", "i4", "i8")])
    with mx.util.np_shape(True), mx.util.np_array(True):
        shapes = {"scalar": mx.np.array(3), "empty": mx.np.zeros((2, 0))}
        mx.npx.save("shapes.params", shapes) if GENERATION == 1 else mx.npx.savez("shapes.params", **shapes, **sparse)
    found = {}
    for kind in programs.GLUON_KINDS:
        found |= export(kind, programs.gluon_network(mx, kind), programs.draw(2, 4, 3))
    return found


def record_first_generation():
    class Unrolled(mx.gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.cell = mx.gluon.rnn.LSTMCell(2, input_size=3)

        def hybrid_forward(self, F, x):
            return self.cell.unroll(4, x, merge_outputs=True)[0]

    found = export("unrolled", Unrolled(), programs.draw(2, 4, 3))
    symbol = programs.vision_network(mx)
    executor = symbol.simple_bind(mx.cpu(), data=(2, 3, 9, 9))
    for seed, (name, x) in enumerate((executor.arg_dict | executor.aux_dict).items()):
        x[:] = programs.draw(*x.shape, seed=seed) + (1.5 if name.endswith(("var", "gamma")) else 0)
    executor.arg_dict["softmax_label"][:] = [2, 0]
    params = {name: x for name, x in executor.arg_dict.items() if name not in ("data", "softmax_label")}
    mx.model.save_checkpoint("vision", 0, symbol, params, executor.aux_dict)
    found["vision"] = executor.forward()[0].asnumpy()
    executor.forward(is_train=True)
    executor.backward()
    found |= {f"vision_grad/{name}": x.asnumpy() for name, x in executor.grad_dict.items()}
    del found["vision_grad/slope_gamma"]  # MXNet's disagrees with finite differences
    found |= {f"fitted/{name}": x for name, x in programs.fitted(mx).items()}
    facts = {
        "names": {expression: programs.names(mx, expression) for expression in programs.EXPRESSIONS},
        "resnet": programs.resnet_names(mx),
        "shapes": symbol.infer_shape(data=(2, 3, 9, 9)),
        "batches": programs.batches(mx, "."),
    }
    pathlib.Path("facts.json").write_text(json.dumps(facts))
    return found


def record_second_generation():
    class Indexed(mx.gluon.HybridBlock):
        def forward(self, x):
            y = mx.np.concatenate([x[:, 1:3], mx.np.tanh(x[:, :2]) * 2], axis=-1).reshape(2, -1)
            return mx.npx.relu(y - y.mean(axis=1, keepdims=True)).T[1:].sum(axis=0) / 3

    mx.npx.savez("bfloat16.params", mx.nd.amp_cast(mx.nd.array([1.5, -3]), dtype=[("bfloat16", "u2")]))
    return export("indexed", Indexed(), programs.draw(2, 4, 3))


with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    results = record_both() | (record_first_generation() if GENERATION == 1 else record_second_generation())
    files = {f"file/{path.name}": np.fromfile(path, np.uint8) for path in pathlib.Path().iterdir()}
    np.savez_compressed(TARGET, **results, **files)
