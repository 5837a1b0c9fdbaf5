"""Run each notebook from an empty kernel cache, and save its outputs: `python -m tools.run_notebooks [FILE...]`."""

import os
import sys
import tempfile
import time
from pathlib import Path

import nbclient
import nbformat

from autodiff.formats.atomic import atomic_write

ROOT = Path(__file__).parent.parent
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))


def executed(path):
    """The notebook with new outputs, run in an empty folder. A cell that raises is an error."""
    notebook = nbformat.read(path, as_version=4)
    client = nbclient.NotebookClient(notebook, startup_timeout=300, record_timing=False, coalesce_streams=True)
    with tempfile.TemporaryDirectory() as scratch:
        settings = {"AUTODIFF_CACHE_DIR": f"{scratch}/kernels", "IPYTHONDIR": scratch, "PYTHONPATH": str(ROOT)}
        Path(scratch, "empty").mkdir()
        client.execute(cwd=f"{scratch}/empty", env=os.environ | settings)
    return notebook


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:] or NOTEBOOKS):
        start = time.monotonic()
        notebook = executed(path)
        with atomic_write(path) as file:
            file.write(f"{nbformat.writes(notebook)}\n".encode())
        print(f"{path.name}: {time.monotonic() - start:.0f} s", flush=True)
