"""DataLoader's workers inside a real Jupyter kernel, which has threads, sockets and output streams of its own."""

import os
import sys
from pathlib import Path

import pytest

import autodiff

nbclient, nbformat, _ = map(pytest.importorskip, ["nbclient", "nbformat", "ipykernel"])
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere workers are spawned, which lambdas are not")

CELLS = {
    "start": """
import multiprocessing, os, signal, threading, time
import numpy
from autodiff.gluon.data import ArrayDataset, DataLoader

def epoch(transform):
    loader = DataLoader(ArrayDataset(numpy.arange(6)).transform(transform), 2, num_workers=2, timeout=60)
    return [batch.tolist() for batch in loader]
""",
    "order": "print(epoch(lambda x: x * 2), epoch(lambda x: x * 3))",
    "printing": "epoch(lambda x: print(f'sample {x};') or x); time.sleep(0.5)",
    "exception": "epoch(lambda x: 1 // int(x - 3))",
    "death": "epoch(lambda x: os._exit(3))",
    "interrupt": """
assert os.getpgrp() == os.getpid()  # the kernel and its workers alone, which is what "interrupt" signals
threading.Timer(1, os.killpg, [os.getpid(), signal.SIGINT]).start()
epoch(lambda x: time.sleep(60))
""",
    "left": "print(multiprocessing.active_children(), epoch(lambda x: x))",
}


def test_workers_in_a_kernel(tmp_path):
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS.values())))
    client = nbclient.NotebookClient(notebook, timeout=120, allow_errors=True, kernel_name="python3")
    paths = {"PYTHONPATH": str(Path(autodiff.__file__).parents[1]), "IPYTHONDIR": str(tmp_path)}
    client.execute(env=os.environ | paths)
    shown = {
        name: "".join(output.get("text") or f"{output.ename}: {output.evalue}" for output in cell.outputs)
        for name, cell in zip(CELLS, notebook.cells, strict=True)
    }
    assert "[[0, 2], [4, 6], [8, 10]] [[0, 3], [6, 9], [12, 15]]" in shown["order"]
    assert all(f"sample {number};" in shown["printing"] for number in range(6))
    assert "ZeroDivisionError" in shown["exception"] and "exited with status 3" in shown["death"]
    assert "KeyboardInterrupt" in shown["interrupt"]
    assert "[] [[0, 1], [2, 3], [4, 5]]" in shown["left"]
