"""Record what the `transformers` library computes, for tests/gluon/test_text_models.py.

    python tools/record_text_models.py

It needs torch==2.13.0 and transformers==5.27.1. It saves a tiny random checkpoint of each family with its results, and
samples of the results of three published checkpoints, which it downloads.
"""

import pathlib
import tempfile

import numpy as np
import torch
import transformers

FIXTURES = pathlib.Path(__file__).parents[1] / "tests" / "fixtures"
SIZES = {"vocab_size": 23, "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
WIDE = SIZES | {"intermediate_size": 6, "max_position_embeddings": 20}
LLAMA3 = {"factor": 4.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 16}
TINY = {
    "bert": ("AutoModelForMaskedLM", WIDE | {"num_hidden_layers": 2}),
    "roberta": ("AutoModel", WIDE | {"hidden_act": "relu", "layer_norm_eps": 0.01}),
    "distilbert": ("AutoModelForSequenceClassification", SIZES | {"hidden_dim": 6, "max_position_embeddings": 20}),
    "gpt2": ("AutoModelForCausalLM", SIZES | {"num_hidden_layers": 2, "n_inner": 6, "n_positions": 20}),
    "llama": (
        "AutoModelForCausalLM",
        WIDE
        | {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 8, "max_position_embeddings": 160}
        | {"mlp_bias": True, "rope_parameters": {"rope_type": "llama3", "rope_theta": 50.0, **LLAMA3}},
    ),
    "mistral": (
        "AutoModelForCausalLM",
        WIDE
        | {"num_key_value_heads": 1, "sliding_window": 14}
        | {"rope_parameters": {"rope_type": "linear", "rope_theta": 50.0, "factor": 2.0}},
    ),
    "qwen2": ("AutoModelForCausalLM", WIDE | {"num_key_value_heads": 1, "tie_word_embeddings": True}),
}
IDS = torch.tensor([[5, 9, 3, 17, 22], [7, 11, 4, 1, 1]])
MASK = (IDS != 1).long()
PUBLISHED = {
    "sentence-transformers/all-MiniLM-L6-v2": "AutoModel",
    "distilbert/distilgpt2": "AutoModelForCausalLM",
    "HuggingFaceTB/SmolLM2-135M-Instruct": "AutoModelForCausalLM",
}
TEXTS = ["The capital of France is", "Once upon a time, in a naïve little café by the sea,"]


def results(model, ids, mask, steps):
    """The outputs, and a decoder's greedy continuation of each prompt by itself."""
    if not model.can_generate():
        return {"ids": ids, "mask": mask, "output": model.base_model(ids, attention_mask=mask).last_hidden_state}
    prompts = [row[kept == 1][None] for row, kept in zip(ids, mask, strict=True)]
    model.generation_config.eos_token_id = None
    new = [model.generate(x, attention_mask=x * 0 + 1, max_new_tokens=steps, do_sample=False) for x in prompts]
    new = torch.cat([row[:, -steps:] for row in new])
    return {"ids": ids, "mask": mask, "output": model(ids, attention_mask=mask).logits, "new": new}


def tiny(family):
    kind, settings = TINY[family]
    torch.manual_seed(1)
    config = transformers.AutoConfig.for_model(family, **settings, bos_token_id=0, eos_token_id=2)
    model = getattr(transformers, kind).from_config(config).eval()
    for parameter in model.parameters():
        parameter.copy_(torch.normal(0, 0.7, parameter.shape).bfloat16())
    recorded = {name: x.numpy() for name, x in results(model, IDS, MASK, 8).items()}
    if family == "bert":
        recorded["with_types"] = model.base_model(IDS, MASK, IDS % 2).last_hidden_state.numpy()
    with tempfile.TemporaryDirectory() as folder:
        if family == "llama":
            model.bfloat16()
        model.save_pretrained(folder, max_shard_size=1000 if family == "llama" else "1GB")
        return recorded | {f"files/{path.name}": np.fromfile(path, "uint8") for path in pathlib.Path(folder).iterdir()}


def published(name):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, padding_side="right")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    batch = tokenizer(TEXTS, padding=True, return_tensors="pt")
    model = getattr(transformers, PUBLISHED[name]).from_pretrained(name, dtype=torch.float32).eval()
    recorded = {key: x.numpy() for key, x in results(model, batch["input_ids"], batch["attention_mask"], 24).items()}
    step = recorded["output"].shape[-1] // 96
    return recorded | {"output": recorded["output"][..., ::step], "step": step, "texts": TEXTS}


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    cases = {family: tiny(family) for family in TINY} | {name: published(name) for name in PUBLISHED}
    flat = {f"{case}:{key}": value for case, recorded in cases.items() for key, value in recorded.items()}
    np.savez_compressed(FIXTURES / "text_models.npz", **flat)
