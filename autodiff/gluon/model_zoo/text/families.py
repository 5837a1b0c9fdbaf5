"""For each `model_type`: how its settings make one of our models, and where its files keep each parameter."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from autodiff.core.dtypes import Data
from autodiff.core.errors import FormatError
from autodiff.gluon.model_zoo.text.bert import BERT
from autodiff.gluon.model_zoo.text.config import Config
from autodiff.gluon.model_zoo.text.gpt2 import GPT2
from autodiff.gluon.model_zoo.text.llama import Llama


class Family(NamedTuple):
    """`places` gives the stored name of each of our blocks, with `{}` for a layer's number."""

    build: Callable[[Config], Any]
    architecture: str  # how the names of its classes start
    prefix: str  # what a model with a head puts before the names of the rest
    places: Mapping[str, str]
    unused: str  # a regex for the tensors that are no weights of ours
    rearrange: Callable[[str, Data], Data] = lambda name, data: data  # from the stored layout, given our name


def _places(layer: str, in_layers: Mapping[str, str], **others: str) -> dict[str, str]:
    return {f"layers.{{}}.{ours}": f"{layer}.{{}}.{theirs}" for ours, theirs in in_layers.items()} | others


_ACTIVATIONS = {
    "gelu": "gelu", "gelu_new": "gelu_tanh", "gelu_fast": "gelu_tanh", "gelu_pytorch_tanh": "gelu_tanh",
    "relu": "relu", "silu": "silu", "swish": "silu",
}  # fmt: skip


def _activation(config: Config, name: str, default: str) -> str:
    return _ACTIVATIONS[config.choice(name, list(_ACTIVATIONS), default)]


def _bert(config: Config, padding_token: int | None = None) -> BERT:
    config.refuse("is_decoder")
    config.choice("position_embedding_type", ["absolute"], "absolute")
    skipped = 0 if padding_token is None else padding_token + 1
    return BERT(
        config.count("vocab_size"),
        config.count("hidden_size"),
        config.layers("num_hidden_layers"),
        config.count("num_attention_heads"),
        config.count("max_position_embeddings", 512, least=skipped + 1) - skipped,
        hidden_units=config.count("intermediate_size"),
        num_types=config.count("type_vocab_size", 2),
        padding_token=padding_token,
        activation=_activation(config, "hidden_act", "gelu"),
        epsilon=config.number("layer_norm_eps", 1e-12),
        dropout=config.number("hidden_dropout_prob", 0.1),
        attention_dropout=config.number("attention_probs_dropout_prob", 0.1),
    )


def _roberta(config: Config) -> BERT:
    return _bert(config, config.count("pad_token_id", 1, least=0))


def _distilbert(config: Config) -> BERT:
    return BERT(
        config.count("vocab_size"),
        config.count("dim"),
        config.layers("n_layers"),
        config.count("n_heads"),
        config.count("max_position_embeddings", 512),
        hidden_units=config.count("hidden_dim"),
        num_types=0,
        activation=_activation(config, "activation", "gelu"),
        dropout=config.number("dropout", 0.1),
        attention_dropout=config.number("attention_dropout", 0.1),
    )


def _gpt2(config: Config) -> GPT2:
    config.refuse("scale_attn_by_inverse_layer_idx")
    units = config.count("n_embd")
    return GPT2(
        config.count("vocab_size"),
        units,
        config.layers("n_layer"),
        config.count("n_head"),
        config.count("n_positions", 1024),
        hidden_units=config.count("n_inner", 4 * units),
        tie_weights=config.flag("tie_word_embeddings", True),
        scale=None if config.flag("scale_attn_weights", True) else 1.0,
        activation=_activation(config, "activation_function", "gelu_new"),
        epsilon=config.number("layer_norm_epsilon", 1e-5),
        embedding_dropout=config.number("embd_pdrop", 0.1),
        dropout=config.number("resid_pdrop", 0.1),
        attention_dropout=config.number("attn_pdrop", 0.1),
    )


def _from_gpt2(name: str, data: Data) -> Data:
    """Its layers' matrices are transposed, and one holds the query's, the key's and the value's."""
    data = data.T if name.startswith("layers.") else data
    for part, role in enumerate(("query", "key", "value")):
        if f".{role}." in name and data.ndim:
            return np.array_split(data, 3)[part]
    return data


def _rope(config: Config, head_units: int) -> float | list[float]:
    """The base of the rotary frequencies, or the frequencies themselves if they are stretched for longer texts."""
    given = config.section("rope_parameters").values | config.section("rope_scaling").values
    rope = Config(config.values | {"rope_type": given.get("type")} | given)
    rope.choice("partial_rotary_factor", [1], 1)
    base = rope.number("rope_theta", 10000.0, positive=True)
    kind = rope.choice("rope_type", ["default", "linear", "llama3"], "default")
    if kind == "default":
        return base
    frequencies = base ** -(np.arange(0, head_units, 2) / head_units)
    slowed = frequencies / rope.number("factor", positive=True)
    if kind == "linear":
        return slowed.tolist()
    # Llama 3 slows the pairs that turn few times in its first length, and keeps those that turn often.
    turns = frequencies * rope.count("original_max_position_embeddings") / (2 * math.pi)
    few, many = rope.number("low_freq_factor"), rope.number("high_freq_factor")
    if not few < many:
        raise FormatError(f"the setting low_freq_factor must be below high_freq_factor; got {few} and {many}.")
    return (slowed + np.interp(turns, [few, many], [0, 1]) * (frequencies - slowed)).tolist()


_QKV = ["attention.query", "attention.key", "attention.value"]


def _llama_like(config: Config, biased: list[str], has_window: bool = False) -> Llama:
    config.refuse("rope_interleaved")
    units, num_heads = config.count("hidden_size"), config.count("num_attention_heads")
    head_units = config.count("head_dim", units // num_heads)
    max_length = config.count("max_position_embeddings", 2048)
    if has_window:  # a text that fits in the window never meets it
        max_length = min(max_length, config.count("sliding_window", max_length))
    return Llama(
        config.count("vocab_size"),
        units,
        config.layers("num_hidden_layers"),
        num_heads,
        max_length,
        hidden_units=config.count("intermediate_size"),
        num_kv_heads=config.count("num_key_value_heads", num_heads),
        head_units=head_units,
        rope=_rope(config, head_units),
        biased=biased,
        tie_weights=config.flag("tie_word_embeddings", False),
        activation=_activation(config, "hidden_act", "silu"),
        epsilon=config.number("rms_norm_eps", 1e-6),
        attention_dropout=config.number("attention_dropout", 0.0),
    )


def _llama(config: Config) -> Llama:
    biased = [*_QKV, "attention.output"] if config.flag("attention_bias", False) else []
    return _llama_like(config, biased + (["gate", "up", "down"] if config.flag("mlp_bias", False) else []))


def _mistral(config: Config) -> Llama:
    return _llama_like(config, [], has_window=True)


def _qwen2(config: Config) -> Llama:
    return _llama_like(config, _QKV, has_window=config.flag("use_sliding_window", False))


_EMBEDDINGS = {
    "tokens": "embeddings.word_embeddings",
    "positions": "embeddings.position_embeddings",
    "types": "embeddings.token_type_embeddings",
    "norm": "embeddings.LayerNorm",
}
_BERT_LAYER = {
    "attention.query": "attention.self.query",
    "attention.key": "attention.self.key",
    "attention.value": "attention.self.value",
    "attention.output": "attention.output.dense",
    "attention_norm": "attention.output.LayerNorm",
    "up": "intermediate.dense",
    "down": "output.dense",
    "feed_forward_norm": "output.LayerNorm",
}
_DISTILBERT_LAYER = {
    "attention.query": "attention.q_lin",
    "attention.key": "attention.k_lin",
    "attention.value": "attention.v_lin",
    "attention.output": "attention.out_lin",
    "attention_norm": "sa_layer_norm",
    "up": "ffn.lin1",
    "down": "ffn.lin2",
    "feed_forward_norm": "output_layer_norm",
}
_GPT2_LAYER = {
    **dict.fromkeys(_QKV, "attn.c_attn"),
    "attention.output": "attn.c_proj",
    "attention_norm": "ln_1",
    "up": "mlp.c_fc",
    "down": "mlp.c_proj",
    "feed_forward_norm": "ln_2",
}
_LLAMA_LAYER = {
    "attention.query": "self_attn.q_proj",
    "attention.key": "self_attn.k_proj",
    "attention.value": "self_attn.v_proj",
    "attention.output": "self_attn.o_proj",
    "attention_norm": "input_layernorm",
    "gate": "mlp.gate_proj",
    "up": "mlp.up_proj",
    "down": "mlp.down_proj",
    "feed_forward_norm": "post_attention_layernorm",
}
_BERT = _places("encoder.layer", _BERT_LAYER, **_EMBEDDINGS)
_DISTILBERT = _places("transformer.layer", _DISTILBERT_LAYER, **_EMBEDDINGS)
_GPT2 = _places("h", _GPT2_LAYER, tokens="wte", positions="wpe", norm="ln_f", output="lm_head")
_LLAMA = _places("layers", _LLAMA_LAYER, tokens="embed_tokens", norm="norm", output="lm_head")

TASK_HEADS = r"(classifier|pre_classifier|qa_outputs)\..*"
_BESIDE_ENCODERS = rf"embeddings\.(position|token_type)_ids|(pooler\.|cls\.|lm_head\.|vocab_).*|{TASK_HEADS}"
_STORED_FREQUENCIES = r".*rotary_emb\.inv_freq"

FAMILIES = {
    "bert": Family(_bert, "Bert", "bert.", _BERT, _BESIDE_ENCODERS),
    "distilbert": Family(_distilbert, "DistilBert", "distilbert.", _DISTILBERT, _BESIDE_ENCODERS),
    "roberta": Family(_roberta, "Roberta", "roberta.", _BERT, _BESIDE_ENCODERS),
    "xlm-roberta": Family(_roberta, "XLMRoberta", "roberta.", _BERT, _BESIDE_ENCODERS),
    "gpt2": Family(_gpt2, "GPT2", "transformer.", _GPT2, r"h\.\d+\.attn\.(masked_)?bias", _from_gpt2),
    "llama": Family(_llama, "Llama", "model.", _LLAMA, _STORED_FREQUENCIES),
    "mistral": Family(_mistral, "Mistral", "model.", _LLAMA, _STORED_FREQUENCIES),
    "qwen2": Family(_qwen2, "Qwen2", "model.", _LLAMA, _STORED_FREQUENCIES),
}
