#!/usr/bin/env python3
"""Published checkpoints in bfloat16 and int8, against their own float32: how near the results are, and how fast.

Times are CPU time, the best of some interleaved rounds, so set AUTODIFF_NUM_THREADS=1.
"""

import argparse
import time

import numpy as np
from autodiff.contrib.quantization import quantize_layers

import autodiff as mx
from autodiff.gluon.model_zoo import text

ENCODER, DECODERS = (
    "sentence-transformers/all-MiniLM-L6-v2",
    ["distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"],
)
SENTENCES = [
    "The ferry leaves at dawn, and the crossing takes about three hours in calm weather.",
    "Add the flour slowly and stir until the sauce thickens.",
    "Interest rates rose for the third time this year, which surprised nobody.",
    "Why does my program crash when the list is empty?",
    "A red fox crossed the frozen field.",
    "Photosynthesis turns light, water and carbon dioxide into sugar and oxygen.",
    "Thanks!",
    "The committee will meet on Tuesday to discuss the budget for the new library.",
]
NEW_TOKENS = 48


def loaded(name, way):
    model = text.from_pretrained(name, dtype={"bfloat16": "bfloat16", "int8 weights": "int8"}.get(way, "float32"))
    if way == "int8":
        quantize_layers(model)
    model.hybridize(strict=True)
    return mx.amp.autocast("bfloat16")(model.__call__) if way == "autocast" else model


def gains(steps, rounds):
    """float32's time over each way's."""
    best = dict.fromkeys(steps, np.inf)
    for way, step in [*steps.items()] * (rounds + 1):
        start = time.process_time()
        step()
        best[way] = min(best[way], time.process_time() - start)
    return {way: best["float32"] / seconds for way, seconds in best.items()}


def floats(array):
    return array.asnumpy().astype("float64")


def embed(rounds):
    ids, mask = text.Tokenizer.from_pretrained(ENCODER)(SENTENCES * 4)
    models = {way: loaded(ENCODER, way) for way in ("float32", "bfloat16", "autocast", "int8")}
    sums = {way: (floats(model(ids, mask)) * floats(mask)[..., None]).sum(1) for way, model in models.items()}
    units = {way: x / np.linalg.norm(x, axis=1, keepdims=True) for way, x in sums.items()}
    for way, gain in gains(
        {way: lambda model=model: model(ids, mask) for way, model in models.items()}, rounds
    ).items():
        print(f"{ENCODER:40}{way:14}{gain:5.2f}x  least cosine {(units[way] * units['float32']).sum(1).min():.5f}")


def generate(name, rounds):
    prompt, _ = text.Tokenizer.from_pretrained(name)(SENTENCES[:1])
    models = {way: loaded(name, way) for way in ("float32", "bfloat16", "int8 weights")}
    steps = {way: lambda x=x: x.generate(prompt, max_new_tokens=NEW_TOKENS, end_token=()) for way, x in models.items()}
    tokens = steps["float32"]()
    chosen = {way: floats(model(tokens)).argmax(-1)[0, -NEW_TOKENS - 1 : -1] for way, model in models.items()}
    for way, gain in gains(steps, rounds).items():
        print(
            f"{name:40}{way:14}{gain:5.2f}x  same next token {(chosen[way] == chosen['float32']).sum()} of {NEW_TOKENS}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    embed(rounds)
    for name in DECODERS:
        generate(name, rounds)
