"""Export the tests' blocks, and one for each operator's record, and run the files in real MXNet.

    python tools/check_exports.py write FOLDER [REGEX]     with autodiff, from the repository's root
    python tools/check_exports.py run FOLDER               with MXNet 1.9.1 for the legacy files, 2.0.0b1 for NumPy's

Each prints the cases that fail or are limited, and a count of those that pass.
"""

import collections
import functools
import multiprocessing
import pathlib
import re
import sys
import warnings

import numpy as np


def verdict(mx, prefix):
    """Whether the files at `prefix` give the stored outputs."""
    stored, arrays = np.load(f"{prefix}.npz"), mx.np if prefix.parent.name == "numpy" else mx.nd
    inputs = [arrays.array(stored[key], dtype=stored[key].dtype) for key in stored if key.startswith("in")]
    names = ["data"] if len(inputs) == 1 else [f"data{at}" for at in range(len(inputs))]
    graph = mx.sym.load(f"{prefix}-symbol.json")
    values = {
        key[4:]: x for key, x in dict((mx.npx if arrays is mx.np else mx.nd).load(f"{prefix}-0000.params")).items()
    }
    values |= dict(zip(names, inputs, strict=True))
    used = {name: values[name].as_nd_ndarray() for name in graph.list_inputs()}
    bind = getattr(graph, "bind", None) or graph._bind
    states = {name: used[name] for name in graph.list_auxiliary_states()}
    for at, output in enumerate(bind(mx.cpu(), used, aux_states=states, grad_req="null").forward()):
        found, expected = output.asnumpy(), stored[f"out{at}"]
        if found.shape != expected.shape:
            return f"shape {found.shape}, not {expected.shape}"
        if not stored["random"] and not np.allclose(found, expected, rtol=2e-3, atol=2e-4, equal_nan=True):
            return "other values"
    return "ok"


def guarded(check, *args):
    try:
        return check(*args)
    except Exception as error:
        return " ".join(str(error).split("Stack trace")[0].split())[-200:]


def write_case(mx, block, inputs, prefix, random=False):
    block.initialize(mx.init.Normal(0.3))
    block.hybridize(strict=True)
    outputs = block(*[x.copy() for x in inputs])  # an update writes to its inputs
    outputs = outputs if isinstance(outputs, list | tuple) else [outputs]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        block.export(prefix)
    arrays = {f"in{at}": x for at, x in enumerate(inputs)} | {f"out{at}": x for at, x in enumerate(outputs)}
    np.savez(f"{prefix}.npz", random=random, **arrays)
    result, notes = verdict(mx, prefix), [str(warning.message) for warning in caught]
    if ours := [note for note in notes if "since MXNet" in note]:
        pathlib.Path(f"{prefix}.npz").unlink()
    return result if result != "ok" else ours[0] if ours else "fixed shapes" if notes else "ok"


def cases(mx):
    """Each as its name, whether it is legacy, a function that makes the block, its inputs, and whether it is random."""
    from tests.operators import records  # noqa: F401
    from tests.operators.record import RECORDS
    from tests.support import Apply, values
    from tests.support.exportable import BLOCKS

    for name, (make, shape) in BLOCKS.items():
        for array in (mx.nd.array, mx.np.array):
            yield f"block.{name}", array is mx.nd.array, make, [array(values(*shape))], False
    for number, record in enumerate(RECORDS):
        calls = [call for call in record.samples if record.compiles and all(x.size and x.ndim for x in call.arrays)]
        for at, call in enumerate(calls[:2]):
            name = f"{re.sub(r'[^A-Za-z0-9_.]', '', record.path)}_{number}_{at}"
            make = functools.partial(Apply, lambda *inputs, call=call, record=record: call.on(record.function, inputs))
            yield name, record.legacy, make, list(map(record.array, call.arrays)), record.reference is None


def write(folder, pattern=""):
    import autodiff as mx

    for name, legacy, make, inputs, random in cases(mx):
        if re.search(pattern, name):
            (place := folder / ("legacy" if legacy else "numpy")).mkdir(parents=True, exist_ok=True)
            (mx.npx.reset_np if legacy else mx.npx.set_np)()
            yield name, guarded(write_case, mx, make(), inputs, place / name, random)


def run_some(paths, pipe):
    import mxnet as mx

    if paths[0].parent.name == "numpy":
        mx.npx.set_np()
    for path in paths:
        pipe.send(guarded(verdict, mx, path.with_suffix("")))


def run(folder):
    """MXNet may crash, so it runs in a process that is started again if need be."""
    import importlib.metadata

    paths = sorted(folder.glob(f"{'legacy' if importlib.metadata.version('mxnet') < '2' else 'numpy'}/*.npz"))
    while paths:
        ours, theirs = multiprocessing.Pipe(duplex=False)
        multiprocessing.Process(target=run_some, args=(paths, theirs)).start()
        theirs.close()
        try:
            while paths:
                yield paths[0].stem, ours.recv()
                paths = paths[1:]
        except EOFError:
            yield paths.pop(0).stem, "MXNet crashed"


if __name__ == "__main__":
    counts = collections.Counter()
    for case, outcome in {"write": write, "run": run}[sys.argv[1]](pathlib.Path(sys.argv[2]), *sys.argv[3:]):
        counts[outcome == "ok"] += 1
        if outcome != "ok":
            print(f"{case}: {outcome}", flush=True)
    print(f"{counts[True]} of {counts.total()} cases pass")
