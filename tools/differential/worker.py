"""Makes calls in one library and reports what they gave. It runs in MXNet's interpreter too, so it needs only NumPy.

python -m tools.differential.worker PACKAGE REQUESTS.json ANSWERS.jsonl
"""

import builtins
import functools
import importlib
import itertools
import json
import os
import signal
import sys
import warnings

import numpy as np

from tools.differential.observing import observe

SECONDS_FOR_A_CALL = 20


def encode(item):
    """Arguments or results as JSON data."""
    if isinstance(item, np.ndarray):
        return {"array": item.ravel().tolist(), "dtype": item.dtype.name, "shape": item.shape}
    if isinstance(item, np.generic):
        return item.item()
    if isinstance(item, np.dtype | type):
        return np.dtype(item).name
    if isinstance(item, slice | range):
        return {type(item).__name__: [item.start, item.stop, item.step]}
    if isinstance(item, list | tuple):
        return {"list" if isinstance(item, list) else "tuple": list(map(encode, item))}
    if item is Ellipsis:
        return {"ellipsis": None}
    if item is None or isinstance(item, int | float | str):
        return item
    raise TypeError(f"{item!r} cannot be sent")


def decode(item, make_array=lambda data: data):
    if not isinstance(item, dict):
        return item
    if "array" in item:
        return make_array(np.array(item["array"], item["dtype"]).reshape(item["shape"]))
    ((kind, parts),) = item.items()
    if kind in ("list", "tuple"):
        return getattr(builtins, kind)(decode(part, make_array) for part in parts)
    return Ellipsis if kind == "ellipsis" else getattr(builtins, kind)(*parts)


def flattened(result):
    return [x for part in result for x in flattened(part)] if isinstance(result, list | tuple) else [result]


def plain(array):
    return array.asnumpy() if hasattr(array, "asnumpy") else np.asarray(array)


def is_real(array):
    return hasattr(array, "asnumpy") and np.dtype(array.dtype).kind == "f"


def attempt(mx, case, gradients):
    """The results and the inputs after the call, or the gradients of a weighted sum of the results."""
    legacy, inputs = case["path"].startswith("nd."), []
    (mx.npx.reset_np if legacy else mx.npx.set_np)()

    def array(data):
        return mx.nd.array(np.atleast_1d(data), dtype=data.dtype) if legacy else mx.np.array(data, dtype=data.dtype)

    def new_input(data):
        inputs.append(array(data))
        if gradients and is_real(inputs[-1]):
            inputs[-1].attach_grad()
        return inputs[-1]

    function = functools.reduce(getattr, case["path"].split("."), mx)
    args, kwargs = decode(case["args"], new_input), {k: decode(x, new_input) for k, x in case["kwargs"].items()}
    mx.random.seed(case.get("seed", 1))
    with (mx.autograd.record if gradients else mx.autograd.pause)(train_mode=case["training"]):
        results = [x for x in flattened(function(*args, **kwargs)) if x is not None]
    if not gradients:
        return {"results": [encode(plain(x)) for x in results], "inputs": [encode(plain(x)) for x in inputs]}
    heads = list(filter(is_real, results))
    weights = [np.cos(np.arange(y.size) + 0.5).reshape(y.shape).astype(y.dtype) for y in heads]
    mx.autograd.backward(heads, list(map(array, weights)), train_mode=case["training"])
    return {"gradients": [encode(plain(x.grad)) for x in filter(is_real, inputs)]}


def answer(mx, case):
    """Yield the answer as it grows, since a backward pass may crash after a good forward one."""
    if "program" in case:
        yield observe(mx, case)
        return
    for gradients in (False, True)[: 1 + case["gradients"]]:
        try:
            yield attempt(mx, case, gradients)
        except Exception as error:
            yield {"gradient error" if gradients else "error": f"{type(error).__name__}: {str(error).strip()[-200:]}"}
            return


def answer_in_child(mx, cases, answers):
    """Answer in a process that may crash or hang, and return the cases after the one that it stopped at."""
    progress, started = os.pipe()
    child = os.fork()
    if not child:
        try:
            for case in cases:
                os.write(started, b".")
                signal.alarm(SECONDS_FOR_A_CALL)
                for part in answer(mx, case):
                    print(json.dumps([case["number"], part]), file=answers, flush=True)
        finally:
            os._exit(0)
    os.close(started)
    with open(progress, "rb") as marks:
        count = len(marks.read())
    os.waitpid(child, 0)
    return cases[max(count, 1) :]


def main(package, requests, answers):
    os.environ.update(MXNET_ENGINE_TYPE="NaiveEngine", OMP_NUM_THREADS="1")
    warnings.simplefilter("ignore")
    mx = importlib.import_module(package)
    with open(requests) as source, open(answers, "w") as target:
        # A process for each path, so that memory which one corrupts does not spoil another's answers.
        for _, group in itertools.groupby(json.load(source), lambda case: case["path"]):
            pending = list(group)
            while pending:
                pending = answer_in_child(mx, pending, target)


if __name__ == "__main__":
    main(*sys.argv[1:])
