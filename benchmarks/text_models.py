#!/usr/bin/env python3
"""Embed, generate and fine-tune with published checkpoints, against `transformers` on PyTorch and ONNX Runtime.

    text_models.py --autodiff PY --torch PY [--onnxruntime PY] [--only embed,lora] [--rounds 3] [--repeats 5]

Each PY is an interpreter that has that library; `--torch` needs transformers. Every run has its own process, on all
cores and in float32, and the rounds are interleaved. A time counts only if the result matches PyTorch's. Memory is
the peak resident size of the process, loading included.

ONNX Runtime runs files that autodiff exports first; to generate, it passes a cache of fixed capacity in and out.
The LoRA step has rank 8 on each layer's two feed-forward matrices, without dropout, and Adam.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time

import numpy as np

MINILM, GPT2 = "sentence-transformers/all-MiniLM-L6-v2", "distilbert/distilgpt2"
WORKLOADS = {  # the task, the checkpoint and the shape of the tokens
    "embed": ("embed", MINILM, (32, 64)),
    "embed-one": ("embed", MINILM, (1, 16)),
    "generate-gpt2": ("generate", GPT2, (1, 16)),
    "generate-llama": ("generate", "HuggingFaceTB/SmolLM2-135M-Instruct", (1, 16)),
    "lora": ("lora", GPT2, (4, 64)),
}
NEW_TOKENS, RANK, RATE = 48, 8, 1e-3


def first_adapter_values(inputs):
    return np.random.default_rng(0).normal(0, inputs**-0.5, (RANK, inputs)).astype("float32")


def with_autodiff(task, name, tokens, folder):
    import autodiff as mx

    model = mx.gluon.model_zoo.text.from_pretrained(name)
    model.hybridize(strict=True)
    ids, mask = mx.np.array(tokens), mx.np.array(np.ones_like(tokens))
    if task == "embed":
        return lambda: model(ids, mask).mean(axis=1).asnumpy()
    if task == "generate":
        return lambda: model.generate(ids, max_new_tokens=NEW_TOKENS, end_token=()).asnumpy()
    adapters = mx.gluon.lora.add_adapters(model, r".*\.(up|down)$", RANK)
    for key, parameter in adapters.items():
        if key.endswith("adapter.down.weight"):
            parameter.set_data(first_adapter_values(parameter.shape[1]))
    trainer, loss_of = mx.gluon.Trainer(adapters, "adam", {"learning_rate": RATE}), mx.gluon.loss.SoftmaxCELoss()
    loss_of.hybridize(strict=True)

    def step():
        with mx.autograd.record(train_mode=False):
            loss = loss_of(model(ids[:, :-1]), ids[:, 1:])
        loss.backward()
        trainer.step(len(ids))
        return loss.mean().asnumpy()

    return step


def with_torch(task, name, tokens, folder):
    import torch
    import transformers

    kind = transformers.AutoModel if task == "embed" else transformers.AutoModelForCausalLM
    model = kind.from_pretrained(name, dtype=torch.float32).eval().requires_grad_(False)
    ids, mask = torch.tensor(tokens), torch.tensor(np.ones_like(tokens))
    if task == "embed":
        return torch.inference_mode()(lambda: model(ids, mask).last_hidden_state.mean(1).numpy())
    if task == "generate":
        model.generation_config.eos_token_id = None
        return lambda: model.generate(ids, attention_mask=mask, max_new_tokens=NEW_TOKENS, do_sample=False).numpy()
    adapters = []
    for layer in [layer for key, layer in model.named_modules() if ".mlp.c_" in key]:
        inputs, outputs = layer.weight.shape
        down = torch.tensor(first_adapter_values(inputs), requires_grad=True)
        up = torch.zeros(outputs, RANK, requires_grad=True)
        layer.register_forward_hook(lambda _, x, y, down=down, up=up: y + x[0] @ down.T @ up.T)
        adapters += [down, up]
    optimizer = torch.optim.Adam(adapters, RATE)

    def step():
        logits = model(ids[:, :-1], use_cache=False).logits
        loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), ids[:, 1:].flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


def export(task, name, tokens, folder):
    import autodiff as mx

    model, ids = mx.gluon.model_zoo.text.from_pretrained(name), mx.np.array(tokens)
    if task == "embed":
        mx.onnx.export(model, f"{folder}/model.onnx", ids, mx.np.ones_like(ids), batch_axis=None)
        return

    class Step(mx.gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.model = model

        def forward(self, ids, *state):
            state = [x.copy() for x in state]
            cache = [mx.gluon.nn.KVCache(*state[at : at + 4]) for at in range(0, len(state), 4)]
            return [self.model(ids, None, cache, True), *state]

    cache = model.new_cache(len(ids), ids.shape[1] + NEW_TOKENS)
    state = [x for part in cache for x in (part.keys, part.values, part.mask, part.length)]
    mx.onnx.export(Step(), f"{folder}/model.onnx", ids, *state, batch_axis=None, free_axes={"data0": {1: "length"}})
    np.savez(f"{folder}/state.npz", *[x.asnumpy() for x in state])


def with_onnxruntime(task, name, tokens, folder):
    import onnxruntime

    session = onnxruntime.InferenceSession(f"{folder}/model.onnx")
    names = [x.name for x in session.get_inputs()]

    def run(*inputs):
        return session.run(None, dict(zip(names, inputs, strict=True)))

    if task == "embed":
        return lambda: run(tokens, np.ones_like(tokens))[0].mean(1)
    empty = list(np.load(f"{folder}/state.npz").values())

    def generate():
        made, state = [tokens], empty
        for _ in range(NEW_TOKENS):
            logits, *state = run(made[-1], *state)
            made.append(logits.argmax(-1))
        return np.concatenate(made, 1)

    return generate


def work(role, workload, folder, repeats):
    task, name, shape = WORKLOADS[workload]
    tokens = np.random.default_rng(0).integers(1000, 20000, shape)
    if role == "export":
        export(task, name, tokens, folder)
        return {}
    call = globals()[f"with_{role}"](task, name, tokens, folder)
    result = [call() for _ in range(2)][-1]  # after one update, if it trains
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return {"seconds": statistics.median(seconds), "megabytes": peak, "result": np.asarray(result).tolist()}


def launch(python, *arguments):
    command = [python, os.path.abspath(__file__), "--work", *map(str, arguments)]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()[-1])


def agrees(result, expected):
    result, expected = np.array(result), np.array(expected)
    tolerance = 0 if expected.dtype.kind == "i" else 2e-4 * np.abs(expected).max()
    return np.abs(result - expected).max() <= tolerance


def race(workload, pythons, rounds, repeats):
    runs = {role: [] for role in pythons if role != "onnxruntime" or WORKLOADS[workload][0] != "lora"}
    with tempfile.TemporaryDirectory() as folder:
        if "onnxruntime" in runs:
            launch(pythons["autodiff"], "export", workload, folder, 0)
        for _ in range(rounds):
            for role in runs:
                runs[role].append(launch(pythons[role], role, workload, folder, repeats))
    times = {role: statistics.median(run["seconds"] for run in own) for role, own in runs.items()}
    for role, own in runs.items():
        if not all(agrees(run["result"], runs["torch"][0]["result"]) for run in own):
            print(f"| {workload} | {role} | differs from PyTorch | | |", flush=True)
            continue
        memory = max(run["megabytes"] for run in own)
        ratio = times["torch"] / times[role]
        print(f"| {workload} | {role} | {1000 * times[role]:.1f} | {ratio:.2f} | {memory:.0f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    roles = ("torch", "onnxruntime", "autodiff")
    for role in roles:
        parser.add_argument(f"--{role}", metavar="PY", required=role != "onnxruntime")
    parser.add_argument("--only", default=",".join(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    pythons = {role: getattr(options, role) for role in roles if getattr(options, role)}
    print("| workload | library | ms | speed against PyTorch | peak MB |\n|---|---|---|---|---|")
    for workload in options.only.split(","):
        race(workload, pythons, options.rounds, options.repeats)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--work"]:
        print(json.dumps(work(*sys.argv[2:5], int(sys.argv[5]))))
    else:
        main()
