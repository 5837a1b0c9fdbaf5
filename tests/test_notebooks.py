"""The notebooks' outputs bear out their prose, as they are saved and, under `-m notebooks`, when they run again."""

import re

import pytest

nbformat, nbclient = pytest.importorskip("nbformat"), pytest.importorskip("nbclient")

from tools.run_notebooks import NOTEBOOKS, executed  # noqa: E402

MOST_BYTES = 200_000
# What each notebook's text outputs must show, in this order.
CLAIMS = {
    "1_autograd": [r"from the tape: \[0\. +1\.38177\d* +0\.0770", r"nd\.softmax .* legacy", r"gradients: \[2\. 6\.\]"],
    "2_first_model": [r"Total params: 17306", r"validation loss", r"test accuracy: 9[6-9]\."],
    "3_hybridize": [r"Gated compiles", r"is \(5, 64\), not \(32, 64\)", r"stays eager.*\n.*In\[\d+\]:4: if length"],
    "4_testing": [
        r"hybridized=False: loss (?P<eager>\S+)\nhybridized=True: loss (?P=eager)",
        r"check_hybridize\(Mixture\) failed",
        r"reads an array's value",
        r"loss (?P=eager)\s+check_hybridize\(Mixture\) passed",
        r"operator +Softplus, backward",
        r"check_export\(Mixture\) passed",
    ],
    "5_porting": [r"epoch 4: test accuracy 0\.9", *[r"within \de-0[5-7] of MXNet's"] * 4],
    "6_fine_tuning": [r"test accuracy", r"test accuracy: (8[5-9]|9\d)\."],
    "7_language_models": [r"bread.*dough", r"pet.*cat", r"backpropagation.*Gradients", r"green and gold", r"baker"],
    "8_differential_equation": [r"step 4000: loss \S+e-0[4-9]", r"largest error: 0\.0[01]"],
}
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def outputs_of(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def assert_claims_hold(path, notebook):
    text = "\n".join(output.get("text") or output.data["text/plain"] for output in outputs_of(notebook))
    assert re.search("(?s:.*?)".join(CLAIMS[path.stem]), text), text


@each_notebook
def test_saved_from_one_clean_run(path):
    notebook = nbformat.read(path, as_version=4)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1)), "Run: python -m tools.run_notebooks"
    assert not [output for output in outputs_of(notebook) if output.get("name") == "stderr"]
    assert not re.search(r"/(tmp|home|Users|root)/|site-packages|ipykernel_", path.read_text("utf-8"))
    assert path.stat().st_size < MOST_BYTES
    assert_claims_hold(path, notebook)


@pytest.mark.notebooks
@each_notebook
def test_runs(path):
    try:
        notebook = executed(path)
    except nbclient.exceptions.CellExecutionError as error:
        if error.ename != "DownloadError":
            raise
        pytest.skip(error.evalue)
    assert_claims_hold(path, notebook)
