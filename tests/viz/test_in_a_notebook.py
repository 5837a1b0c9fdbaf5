import os
from pathlib import Path

import pytest

import autodiff

nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")

SETUP = """
import contextlib, io, os
import autodiff as mx
from autodiff.display.progress import Progress
net, x = mx.gluon.nn.Dense(2), mx.np.ones((1, 3))
net.initialize()
def count():
    with Progress("<b>", 2, delay=0, keep=True) as bar:
        bar.advance(2)
"""
CELLS = {
    "net.summary(x)": ["text/html"],
    "with contextlib.redirect_stdout(io.StringIO()): net.summary(x)": [],
    "net": ["text/html"],
    "mx.viz.plot_block(net, x)": ["image/svg+xml"],
    "net.hybridize(); net.explain(x)": ["text/html"],
    "count()": [],  # nobody watches a notebook that is run in batch
    "os.environ['AUTODIFF_PROGRESS'] = '1'; count()": ["text/html"],
}


def test_each_view_reaches_a_real_kernel_in_both_forms(monkeypatch, tmp_path):
    monkeypatch.delenv("AUTODIFF_PROGRESS", raising=False)
    monkeypatch.setenv("PYTHONPATH", str(Path(autodiff.__file__).parent.parent), prepend=os.pathsep)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code) for code in (SETUP, *CELLS)])
    nbclient.NotebookClient(notebook, startup_timeout=300).execute()
    for cell, rich in zip(notebook.cells[1:], CELLS.values(), strict=True):
        assert [set(output.data) for output in cell.outputs] == [{kind, "text/plain"} for kind in rich], cell.source
    assert "In[6]:1" in notebook.cells[5].outputs[0].data["text/plain"]  # not the cell's temporary file
    bar = notebook.cells[-1].outputs[0].data["text/html"]
    assert '<progress value="2" max="2"' in bar and "&lt;b&gt;" in bar
