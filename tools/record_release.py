"""Record what a release stores and promises, for tests/release to hold later versions to.

In a checkout of the release: `PYTHONPATH=. python PATH/TO/record_release.py FOLDER`, with a folder that is new.
The tests build their networks and take their steps with the functions here, which use only public paths.
"""

import contextlib
import importlib
import io
import json
import pickle
import pkgutil
import re
import shutil
import sys
import tempfile
from pathlib import Path

import numpy

import autodiff as mx
from autodiff.gluon import nn, rnn
from autodiff.gluon.contrib.estimator import CheckpointHandler, Estimator

CHECKOUT = Path(mx.__file__).parent.parent
RECORDS = {3: b"", 5: b"odd", 8: b"before\0\0\x0a\x23\xd7\xceafter"}  # the last holds RecordIO's magic number
PROGRESS = {"epoch": 3, "note": "halfway"}


def wave(*shape):
    """Numbers that depend on no random generator."""
    return numpy.sin(numpy.arange(1, numpy.prod(shape) + 1) * 1.7).reshape(shape).astype("float32")


def features():
    return mx.nd.array(wave(4, 3))


def images():
    return mx.nd.array(wave(4, 1, 4, 4))


def tokens():
    return mx.nd.array([[0, 1, 2], [3, 4, 0], [2, 2, 1], [4, 3, 1]])


def numpy_features():
    return mx.np.array(wave(4, 3))


def labels():
    return mx.nd.array([0, 1, 1, 0])


def stack(*layers):
    net = nn.HybridSequential()
    net.add(*layers)
    return net


def small_net():
    net = nn.HybridSequential(prefix="net_")  # so that its names do not depend on what was built before
    with net.name_scope():
        net.add(nn.Dense(4, use_bias=False), nn.BatchNorm(), nn.Activation("tanh"), nn.Dense(2))
    return net


def image_net():
    return stack(
        nn.Conv2D(4, 3, padding=1, use_bias=False, weight_initializer=mx.init.Xavier()),
        nn.BatchNorm(),
        nn.PReLU(),
        nn.PixelShuffle2D(2),
        nn.MaxPool2D(4),
        nn.Flatten(),
        nn.Dropout(0.25),
        nn.Dense(2, activation="tanh"),
    )


def sequence_net():
    return stack(nn.Embedding(5, 2), rnn.GRU(2, layout="NTC"), nn.LayerNorm(), nn.Dense(2))


def prefixed_net():
    net = nn.HybridSequential(prefix="model_")
    with net.name_scope():
        net.add(nn.Dense(3, activation="tanh", prefix="hidden_"), nn.Dense(2))
    return net


def cell():
    cells = rnn.HybridSequentialRNNCell()
    cells.add(rnn.LSTMCell(3))
    cells.add(rnn.ResidualCell(rnn.RNNCell(3)))
    return cells


def cell_outputs(cells):
    output, states = cells(features(), [mx.nd.array(wave(4, 3) / n) for n in (2, 3, 4)])
    return mx.nd.stack(output, *states)


def ready(net):
    net.initialize(mx.init.Uniform(0.5))
    net.hybridize(strict=True)
    return net


def adam(net):
    schedule = mx.lr_scheduler.FactorScheduler(step=1, factor=0.8, base_lr=0.05)
    return mx.gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.05, "lr_scheduler": schedule})


def sgd(net):
    return mx.gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.1, "momentum": 0.9})


def two_steps(net, trainer, x):
    for _ in range(2):
        with mx.autograd.record():
            loss = (net(x) - 1) ** 2
        loss.backward()
        trainer.step(len(x))


def fit(net, folder, epochs):
    """Train for one batch an epoch, from the checkpoint in `folder` if there is one."""
    loader = mx.gluon.data.DataLoader(mx.gluon.data.ArrayDataset(features(), labels()), batch_size=4)
    estimator = Estimator(net, mx.gluon.loss.SoftmaxCrossEntropyLoss(), trainer=adam(net))
    handler = CheckpointHandler(str(folder), max_checkpoints=1, resume_from_checkpoint=True)
    estimator.fit(loader, epochs=epochs, event_handlers=[handler])
    return estimator


def listed(array):
    return {"dtype": numpy.dtype(array.dtype).name, "values": array.asnumpy().tolist()}


def parameters(net):
    return {name: listed(parameter.data()) for name, parameter in net.collect_params().items()}


# The pickled networks, each with its input.
INPUTS = {
    "image_net": images,
    "sequence_net": tokens,
    "prefixed_net": features,
    "numpy_net": numpy_features,
    "symbol_block": features,
}


def imported(folder):
    return mx.gluon.SymbolBlock.imports(str(folder / "net-symbol.json"), ["data"], str(folder / "net-0000.params"))


def record_training(folder):
    net = ready(small_net())
    trainer = adam(net)
    two_steps(net, trainer, features())
    expected = {"output": listed(net(features()))}
    net.save_parameters(str(folder / "net.params"))
    net.save_parameters(str(folder / "net.safetensors"))
    arrays = mx.nd.load(str(folder / "net.params"))
    mx.npx.savez(str(folder / "net.npz"), **{name: array.as_np_ndarray() for name, array in arrays.items()})
    net.export(str(folder / "net"))
    trainer.save_states(str(folder / "net.states"))
    trainer.save_checkpoint(str(folder / "net.checkpoint"), **PROGRESS)
    expected["draw"] = listed(mx.nd.random.uniform(shape=3))
    expected["arrays"] = {name: listed(array) for name, array in arrays.items()}
    expected["exported"] = {name: listed(array) for name, array in mx.nd.load(str(folder / "net-0000.params")).items()}
    expected["saved"] = parameters(net)
    two_steps(net, trainer, features())
    return expected | {"resumed": parameters(net)}


def record_estimator(folder):
    net = ready(small_net())
    fit(net, folder / "estimator", epochs=2)
    expected = {"saved": parameters(net), "output": listed(net(features()))}
    with tempfile.TemporaryDirectory() as scratch:
        net = ready(small_net())
        fit(net, shutil.copytree(folder / "estimator", Path(scratch, "copy")), epochs=4)
    return expected | {"resumed": parameters(net)}


def record_records(folder):
    writer = mx.recordio.MXIndexedRecordIO(str(folder / "data.idx"), str(folder / "data.rec"), "w")
    for key, payload in RECORDS.items():
        writer.write_idx(key, mx.recordio.pack(mx.recordio.IRHeader(0, [key, 0.5], key, 0), payload))
    writer.close()


def dump(folder, name, thing):
    (folder / f"{name}.pickle").write_bytes(pickle.dumps(thing, protocol=4))


def restored(folder):
    net = ready(small_net())
    net.load_parameters(str(folder / "net.params"))
    trainer = adam(net)
    trainer.load_states(str(folder / "net.states"))
    return net, trainer


def record_pickles(folder):
    dump(folder, "trainer", restored(folder))  # a Trainer that has taken a step does not pickle in 0.1
    dump(folder, "nd_array", mx.nd.array(wave(2, 3), ctx=mx.cpu(1)))
    dump(folder, "np_array", mx.np.array(wave(2, 3), dtype="float64"))
    dump(folder, "symbol", mx.sym.load(str(folder / "net-symbol.json")))
    cells, loss = ready(cell()), ready(mx.gluon.loss.SoftmaxCrossEntropyLoss(weight=0.5))
    expected = {"cell": listed(cell_outputs(cells)), "loss": listed(loss(features(), labels()))}
    dump(folder, "cell", cells)
    dump(folder, "loss", loss)
    nets = {
        "image_net": ready(image_net()),
        "sequence_net": ready(sequence_net()),
        "prefixed_net": ready(prefixed_net()),
        "numpy_net": ready(stack(nn.Dense(2), nn.HybridLambda("tanh"))),
    }
    with contextlib.chdir(folder):  # a SymbolBlock keeps its file's path
        nets["symbol_block"] = imported(Path())
    nets["symbol_block"].hybridize(strict=True)
    for name, net in nets.items():
        x = INPUTS[name]()
        expected[name] = {"output": listed(net(x)), "saved": parameters(net)}
        dump(folder, name, net)
        mx.random.seed(1)
        two_steps(net, sgd(net), x)
        expected[name]["resumed"] = parameters(net)
    return expected


def names_in(stored):
    """Each (module, qualified name) that a pickle's opcodes look up."""
    names = set()

    class Listener(pickle.Unpickler):
        def find_class(self, module, name):
            names.add((module, name))
            return super().find_class(module, name)

    Listener(io.BytesIO(stored)).load()
    return names


class UsersBlock(mx.gluon.HybridBlock):
    """Unlike the library's layers, its trace cache says where `forward` is written."""

    def forward(self, x):
        return x + 1


def family(cls):
    return {cls}.union(*map(family, cls.__subclasses__()))


def pickled_names(folder):
    for module in pkgutil.walk_packages(mx.__path__, "autodiff."):
        if module.name.split(".")[1] in ("gluon", "optimizer", "symbol"):
            importlib.import_module(module.name)
    roots = [mx.gluon.Block, mx.gluon.Parameter, mx.gluon.ParameterDict, mx.init.Initializer, mx.init.Load]
    roots += [mx.init.Mixed, mx.init.InitDesc, mx.optimizer.Optimizer, mx.optimizer.Updater]
    roots += [mx.lr_scheduler.LRScheduler, mx.sym.Symbol, mx.Device]
    names = {(cls.__module__, cls.__qualname__) for root in roots for cls in family(root)}
    # These can name helpers that the stored pickles do not.
    others = [mx.nd.relu, mx.np.tanh, nn.Lambda("tanh"), mx.gluon.Constant(wave(2)), nn.Dense(2)]
    others += [ready(UsersBlock()), mx.gluon.model_zoo.vision.resnet18_v2(), rnn.Conv1DLSTMCell((1, 4), 1, 1, 1)]
    for name in mx.registry.get_registry(mx.optimizer.Optimizer):
        net = nn.Dense(2)
        net.initialize()
        others.append(mx.gluon.Trainer(net.collect_params(), name))
    for stored in [*(path.read_bytes() for path in folder.glob("*.pickle")), *map(pickle.dumps, others)]:
        names |= names_in(stored)
    names = {name for name in names if not name[0].startswith("autodiff.testing")}  # the checks keep their blocks
    return sorted(name for name in names if name[0].startswith("autodiff") and "<locals>" not in name[1])


def portable(text):
    """Defaults that print as `<factory>` or as a module with its path, as plain names."""
    return re.sub(r"=<(?:module ')?(\w+)[^>]*>", r"=\1", text)


def api():
    """The API page as `{module: {"name alias": arguments}}`; a method is `Class.method`, and None is no signature."""
    modules = {}
    for section in (CHECKOUT / "docs/api.md").read_text("utf-8").split("\n## ")[1:]:
        title, _, body = section.split("\n\n", 2)
        entries = modules[title.strip("`")] = {}
        for line in portable(body).splitlines():
            bullet = re.match(r"( *)- `(\w+)(\(.*?\))?`:", line)
            if not bullet:
                entries |= dict.fromkeys(re.findall(r"`(\w+)`", line))
                continue
            likewise = re.search(r" Likewise ((?:`\w+`(?:, )?)+)\.$", line)
            names = [bullet[2], *re.findall(r"\w+", likewise[1] if likewise else "")]
            if not bullet[1]:
                owner = bullet[2]
            entries[" ".join(f"{owner}.{name}" if bullet[1] else name for name in names)] = bullet[3]
    return modules


def import_lines():
    pages = [CHECKOUT / "README.md", *(CHECKOUT / "docs").glob("*.md")]
    blocks = [block for page in pages for block in page.read_text("utf-8").split("```")[1::2]]
    pattern = r"^ *(?:>>> )?((?:from|import) autodiff\b[^#\n]*)"
    return sorted({line.strip() for block in blocks for line in re.findall(pattern, block, re.MULTILINE)})


def write_json(path, content):
    """One entry a line."""
    if isinstance(content, dict):
        lines, ends = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in content.items()], "{}"
    else:
        lines, ends = list(map(json.dumps, content)), "[]"
    path.write_text("\n".join([ends[0], ",\n".join(lines), ends[1], ""]), "utf-8")


def main(folder):
    print(f"Recording autodiff {mx.__version__} from {CHECKOUT}")
    folder.mkdir(parents=True)
    mx.random.seed(0)
    expected = {"training": record_training(folder), "estimator": record_estimator(folder)}
    record_records(folder)
    write_json(folder / "expected.json", expected | record_pickles(folder))
    write_json(folder / "pickled_names.json", pickled_names(folder))
    write_json(folder / "imports.json", import_lines())
    (folder / "api.json").write_text(json.dumps(api(), indent=0) + "\n", "utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
