"""Run every saved model under a folder, and compare with the outputs stored beside it.

    python tools/check_models.py FOLDER

A model is `NAME-symbol.json` and `NAME-0000.params`. `NAME_expected.npz` or `expected.npz` holds its inputs as
`in:<variable>` and MXNet's outputs as `out:<position>`. Each runs as a SymbolBlock, eager and compiled, and bound.
"""

import pathlib
import sys

import numpy as np

import autodiff as mx


def results(prefix, inputs):
    block = mx.gluon.SymbolBlock.imports(f"{prefix}-symbol.json", list(inputs), f"{prefix}-0000.params")
    for compiled in (False, True):
        block.hybridize(compiled, strict=True)
        outputs = block(*inputs.values())
        yield "compiled" if compiled else "eager", outputs if isinstance(outputs, list) else [outputs]
    symbol, args, states = mx.model.load_checkpoint(prefix, 0)
    executor = symbol.simple_bind(mx.cpu(), "null", **{name: x.shape for name, x in (args | inputs).items()})
    executor.copy_params_from(args, states)
    yield "bound", executor.forward(**inputs)


def models_in(folder):
    """The prefix of each model's files, its inputs by name, and MXNet's outputs."""
    for graph in sorted(pathlib.Path(folder).rglob("*-symbol.json")):
        prefix = str(graph).removesuffix("-symbol.json")
        own = pathlib.Path(f"{prefix}_expected.npz")
        stored = np.load(own if own.exists() else graph.with_name("expected.npz"))
        inputs = {key[3:]: stored[key] for key in stored if key.startswith("in:")}
        yield prefix, inputs, [stored[f"out:{position}"] for position in range(len(stored) - len(inputs))]


def main(folder):
    failed = False
    for prefix, inputs, expected in models_in(folder):
        for way, outputs in results(prefix, {name: mx.nd.array(x) for name, x in inputs.items()}):
            pairs = [(x.asnumpy(), wanted) for x, wanted in zip(outputs, expected, strict=True)]
            error = max(np.abs(a - b).max() / np.abs(b).max() if a.shape == b.shape else np.inf for a, b in pairs)
            failed |= not error < 1e-4
            print(f"{'ok' if error < 1e-4 else 'WRONG':5} {error:8.1e} {way:8} {prefix}", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
