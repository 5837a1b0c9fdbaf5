"""The files of `Block.save`, of sparse arrays, and of text models."""

import json
import tempfile
from pathlib import Path

import numpy as np

import autodiff as mx
from autodiff.gluon.model_zoo import text
from tests.fuzz.files import mutations as M
from tests.fuzz.files.target import Target, written

_FAMILIES = ["bert", "roberta", "distilbert", "gpt2", "llama", "mistral", "qwen2"]
_TOKENIZER = {
    "version": "1.0",
    "model": {"type": "WordLevel", "vocab": {"?": 0, "[PAD]": 1, "to": 2, "be": 3}, "unk_token": "?"},
    "pre_tokenizer": {"type": "Whitespace"},
}


def _network():
    net = mx.gluon.nn.HybridSequential(prefix="net_")
    with net.name_scope():
        net.add(mx.gluon.nn.Dense(2, "relu", in_units=3), mx.gluon.nn.BatchNorm(in_channels=2))
    return net


def _saved_network():
    net = _network()
    net.initialize()
    with tempfile.TemporaryDirectory() as folder:
        net.save(f"{folder}/f")
        return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def _sparse_file(stype):
    matrix = mx.nd.array([[0, 1, 2], [0, 0, 0], [3, 0, 0]]).tostype(stype)
    return written(lambda path: mx.nd.save(path, [matrix]))


def _read_sparse(path):
    for array in mx.nd.load(path):
        (array * 2).sum()


def _checkpoint(family):
    with np.load(Path(__file__).parents[2] / "fixtures" / "text_models.npz") as stored:
        prefix = f"{family}:files/"
        return {key.removeprefix(prefix): stored[key].tobytes() for key in stored if key.startswith(prefix)}


def _read_checkpoint(path):
    model = text.from_pretrained(path.parent)
    model(mx.np.array([[1, 2]], "int64"))


def _read_tokenizer(path):
    tokenizer = text.Tokenizer(path)
    tokenizer.decode(*tokenizer(["to be or", "be"]))


def _one_of(files, name, mutations, read, quick_count):
    return Target(name, [files[name]], mutations, read, files, quick_count)


def model_targets():
    in_json, llama = [M.in_json, M.in_json, M.in_text], _checkpoint("llama")
    configs = {name: _one_of(_checkpoint(name), "config.json", in_json, _read_checkpoint, 6) for name in _FAMILIES}
    return configs | {
        "shards": _one_of(llama, "model.safetensors.index.json", in_json, _read_checkpoint, 6),
        "generation": _one_of(llama, "generation_config.json", in_json, _read_checkpoint, 6),
        "tensors": _one_of(_checkpoint("gpt2"), "model.safetensors", [M.in_safetensors], _read_checkpoint, 6),
        "tokenizer": Target("f", [json.dumps(_TOKENIZER).encode()], in_json, _read_tokenizer, quick_count=20),
        "outline": _one_of(_saved_network(), "f-model.json", in_json, lambda x: _network().load(x.with_name("f")), 20),
        "sparse": Target("f", [_sparse_file("csr"), _sparse_file("row_sparse")], [M.anywhere], _read_sparse),
    }
