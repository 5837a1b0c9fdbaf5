"""Record MXNet 1.9.1's results for the samples of each `RecordedByMXNet` operator record.

Usage: python -m tools.record_operators PYTHON_WITH_MXNET
"""

import json
import subprocess
import sys

import numpy as np


def run_in_mxnet(jobs, file):
    import mxnet as mx

    def decode(item):
        return mx.nd.array(item["array"]) if isinstance(item, dict) else item

    found = {}
    for key, path, args, kwargs in jobs:
        function = mx
        for name in path.split("."):
            function = getattr(function, name)
        results = function(*map(decode, args), **{name: decode(item) for name, item in kwargs.items()})
        for position, result in enumerate(results if isinstance(results, list) else [results]):
            found[f"{key}:{position}"] = result.asnumpy()
    np.savez_compressed(file, **found)


def main(python):
    from tests.operators import recorded, records  # noqa: F401
    from tests.operators.record import RECORDS

    jobs = [
        [recorded.key_of(record.path, call), record.path, *call.map(lambda x: {"array": x.tolist()})]
        for record in RECORDS
        if getattr(record.reference, "func", None) is recorded.recorded
        for call in record.samples
    ]
    subprocess.run([python, __file__, "--in-mxnet", recorded.FILE], input=json.dumps(jobs), text=True, check=True)


if __name__ == "__main__":
    if sys.argv[1] == "--in-mxnet":
        run_in_mxnet(json.load(sys.stdin), sys.argv[2])
    else:
        main(sys.argv[1])
