"""The manual's examples run, and its links and commands lead somewhere."""

import functools
import importlib.util
import json
import os
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.distributed.launching import launch

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.S | re.M)
NO_FALL_BACK = "import warnings, autodiff; warnings.simplefilter('error', autodiff.HybridizeWarning)"


def each(paths):
    return pytest.mark.parametrize("page", paths, ids=lambda path: path.name)


@functools.cache
def text_of(page):
    text = page.read_text("utf-8")
    if page.suffix != ".ipynb":
        return text
    return "\n".join("".join(cell["source"]) for cell in json.loads(text)["cells"] if cell["cell_type"] == "markdown")


def blocks(page, language):
    return [code for kind, code in FENCED.findall(text_of(page)) if kind == language]


def write_script(page, folder):
    script = folder / "example.py"
    script.write_text("\n".join([NO_FALL_BACK, *blocks(page, "python")]), "utf-8")
    return script


def run(arguments, folder):
    settings = os.environ | {"PYTHONPATH": str(ROOT), "MXNET_HOME": str(folder)}
    return subprocess.run([sys.executable, *arguments], cwd=folder, env=settings, capture_output=True, text=True)


@each([page for page in PAGES if blocks(page, "python")])
def test_examples_run(page, tmp_path):
    """A page is one program, in a process of its own since examples register names and switch modes."""
    if "import onnxruntime" in text_of(page):
        pytest.importorskip("onnxruntime")  # the newest Python may have none
    example = run([write_script(page, tmp_path)], tmp_path)
    unreachable = re.search(r"DownloadError: .*could not be fetched from Hugging Face.*", example.stderr)
    assert example.returncode == 0 or unreachable, example.stderr
    for command in re.findall(r"^python (-m autodiff .*)", "".join(blocks(page, "sh")), re.M):
        outcome = run(shlex.split(command, comments=True), tmp_path)
        assert outcome.returncode == 0, outcome.stderr
    if unreachable:
        pytest.skip(unreachable[0])


def test_the_distributed_example_runs_on_two_ranks(tmp_path):
    status, output = launch(2, write_script(ROOT / "docs/distributed.md", tmp_path), cwd=tmp_path)
    assert status == 0 and output.count("accuracy") == 3, output


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", text_of(page)), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each([*PAGES, *sorted(ROOT.glob("notebooks/*.ipynb"))])
def test_links_resolve(page):
    prose = re.sub(r"`[^`\n]*`", "code", FENCED.sub("", text_of(page)))
    for link in re.findall(r"\]\((?!https?:)([^)]*)\)", prose):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), link


@each(PAGES)
def test_named_scripts_modules_and_extras_exist(page):
    text, project = text_of(page), tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert {kind for kind, _ in FENCED.findall(text)} <= {"python", "sh", "text"}, "an example that would not be run"
    for path in re.findall(r"(?<![\w/])(?:benchmarks|tests|tools)/[\w/.-]*\w", text):
        assert (ROOT / path).exists(), path
    for module in re.findall(r"python -m ((?:tests|tools)\.[\w.]*\w)", text):
        assert importlib.util.find_spec(module), module
    for extra in re.findall(r'"\.\[(\w+)\]"', text) + re.findall(r"`(\w+)` extra", text):
        assert extra in project["optional-dependencies"]


def test_the_readme_leads_to_every_page_and_notebook():
    paths = [path.relative_to(ROOT).as_posix() for path in [*PAGES[1:], *ROOT.glob("notebooks/*.ipynb")]]
    assert not [path for path in paths if f"]({path})" not in text_of(PAGES[0])]
