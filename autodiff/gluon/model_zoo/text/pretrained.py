"""`from_pretrained`: a checkpoint as one of our models."""

from __future__ import annotations

import os
import re
import warnings
from typing import Any

import numpy as np

from autodiff.core.devices import as_devices
from autodiff.core.dtypes import FLOAT32, INT8, Data, as_dtype, is_float
from autodiff.core.errors import ArgumentTypeError, FormatError, UnsupportedError
from autodiff.formats import kinds
from autodiff.gluon.model_zoo.text.checkpoint import Checkpoint
from autodiff.gluon.model_zoo.text.config import Config
from autodiff.gluon.model_zoo.text.decoder import Decoder
from autodiff.gluon.model_zoo.text.families import FAMILIES, TASK_HEADS, Family
from autodiff.gluon.nn.quantized import quantizable_layers, quantize_in_place, quantized_weight

_ROLES = {"gamma": "weight", "beta": "bias"}  # a norm's parameters, as we and the oldest checkpoints call them


def from_pretrained(
    name_or_folder: str | os.PathLike[str],
    *,
    revision: str | None = None,
    dtype: Any = "float32",
    ctx: Any = None,
    device: Any = None,
) -> Any:
    """The `BERT`, `GPT2` or `Llama` in a folder, or in a repository on Hugging Face at `revision`.

    It reads `config.json` and safetensors, sharded or not, and never code or pickles. Call `hybridize` on the result.
    With `dtype="int8"` the dense layers have int8 weights, and all else is float32.
    """
    dtype, devices = as_dtype(dtype), as_devices(ctx or device)
    if not (is_float(dtype) or dtype == INT8):
        raise ArgumentTypeError(f"from_pretrained: dtype must be a float type or int8, got {dtype}.")
    checkpoint = Checkpoint(name_or_folder, revision)
    config = Config(checkpoint.settings("config.json"))
    with kinds.naming(f"{checkpoint.name}/config.json"):
        family = _family_of(config)
        model = family.build(config)
    if isinstance(model, Decoder):
        generation = Config(checkpoint.settings("generation_config.json", required=False))
        with kinds.naming(checkpoint.name):
            ends = generation.items("eos_token_id", int) or config.items("eos_token_id", int)
        model.end_tokens = tuple(token for token in ends if 0 <= token < config.count("vocab_size"))
    stored = {_with_usual_role(name.removeprefix(family.prefix)): data for name, data in checkpoint.tensors().items()}
    if heads := [name for name in stored if re.fullmatch(TASK_HEADS, name)]:
        warnings.warn(f"{checkpoint.name}: the model gives hidden states, without the head {heads}.", stacklevel=2)
    with kinds.naming(checkpoint.name):
        values = _take_values(model, family, stored)
    model.cast(FLOAT32 if dtype == INT8 else dtype)
    model._load_values(values, devices, False, False, True)
    for name, layer in quantizable_layers(model).items() if dtype == INT8 else ():
        quantize_in_place(layer, quantized_weight(name, layer.weight._merged()._read()), "float")
    return model


def _family_of(config: Config) -> Family:
    family = FAMILIES[config.choice("model_type", list(FAMILIES))]
    for name in config.items("architectures", str):
        if not name.lower().startswith(family.architecture.lower()):
            raise UnsupportedError(f"the architecture {name!r} is not supported. Use a plain {family.architecture}.")
    config.refuse("auto_map", "quantization_config", "add_cross_attention", "pruned_heads")
    return family


def _with_usual_role(name: str) -> str:
    block, _, role = name.rpartition(".")
    return f"{block}.{_ROLES.get(role, role)}" if block else name


def _stored_name(family: Family, name: str) -> str:
    block, _, role = _with_usual_role(name).rpartition(".")
    place = family.places[re.sub(r"\d+", "{}", block)]
    return ".".join([place.format(*re.findall(r"\d+", block)), role])


def _take_values(model: Any, family: Family, stored: dict[str, Data]) -> dict[str, Data]:
    """A checked value for each parameter, by our names. `stored` is emptied, so that each can be freed once loaded."""
    names: dict[Any, dict[str, str]] = {}  # a tied parameter has several, and is stored under any of them
    for name, parameter in model._collect_params_with_prefix().items():
        names.setdefault(parameter, {})[name] = _stored_name(family, name)
    values = {}
    for parameter, sources in names.items():
        present = {name: source for name, source in sources.items() if source in stored}
        if not present:
            raise FormatError(f"it has no tensor {next(iter(sources.values()))!r}, which its config.json calls for.")
        (name, source), *twins = present.items()
        values[name] = family.rearrange(name, stored[source])
        if values[name].shape != parameter.shape or not is_float(values[name].dtype):
            raise FormatError(
                f"the tensor {source!r} is {stored[source].dtype} {stored[source].shape}, which does not fit the "
                f"floats of shape {parameter.shape} that its config.json calls for in {name!r}."
            )
        for _, twin in twins:
            if not np.array_equal(stored[twin], stored[source]):
                raise FormatError(
                    f"{twin!r} and {source!r} differ. Set tie_word_embeddings to false in its config.json."
                )
    used = {source for sources in names.values() for source in sources.values()}
    if extra := [name for name in stored if name not in used and not re.fullmatch(family.unused, name)]:
        raise FormatError(f"it has tensors for which its config.json has no place, such as {extra[0]!r}.")
    stored.clear()
    return values
