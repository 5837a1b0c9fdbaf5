"""Weights that others trained and published on Hugging Face, renamed for our models."""

from __future__ import annotations

import re
import sys
import threading
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

from autodiff.core.dtypes import Data
from autodiff.core.extras import import_extra
from autodiff.display.progress import Progress
from autodiff.formats.array_files import load_named_arrays
from autodiff.gluon.downloads import DownloadError, failure_reason

_RESNET_PLACES = {"conv1": "features.0", "bn1": "features.1", "fc": "output"}
_UNIT_PLACES = {"conv1": "body.0", "bn1": "body.1", "conv2": "body.3", "bn2": "body.4"}
_FIRST_STAGE = 4  # its position in `features`


def _resnet_name(name: str) -> str:
    """Our name for a parameter of timm's ResNet of basic units."""
    layer, _, role = name.rpartition(".")
    if re.search(r"(bn\d|downsample\.1)$", layer):
        role = {"weight": "gamma", "bias": "beta"}.get(role, role)
    if inside := re.fullmatch(r"layer(\d)\.(\d+)\.(.+)", layer):
        stage, unit, part = inside.groups()
        return f"features.{_FIRST_STAGE + int(stage) - 1}.{unit}.{_UNIT_PLACES.get(part, part)}.{role}"
    return f"{_RESNET_PLACES[layer]}.{role}"


def _bar_class(purpose: str, progress: Progress) -> type:
    """A class for the hub's progress bars, which draw nothing themselves and pass their bytes on to `progress`."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "IProgress not found")  # in a notebook without widgets
        utils = import_extra("huggingface_hub.utils", "pretrained", purpose)
        base = utils.tqdm
    lock = threading.Lock()

    def start(bar: Any, *args: Any, **options: Any) -> None:
        base.__init__(bar, *args, **options | {"disable": True})
        bar.is_shown = options.get("unit") == "B" and not utils.are_progress_bars_disabled()

    def update(bar: Any, count: float | None = 1) -> None:
        with lock:
            bar.n += count or 0
            if bar.is_shown and bar.n > progress.done:  # one bar counts bytes received, and another bytes written
                progress.total = bar.total
                progress.advance(int(bar.n) - progress.done)

    return type("Bar", (base,), {"__init__": start, "update": update})


def fetch(function: str, repository: str, problem: str, remedy: str, *args: Any, **options: Any) -> str:
    """The path in the cache that this download `function` of `huggingface_hub` gives."""
    purpose = f"Fetching {repository}"
    progress = Progress(repository, unit="B")
    bar = _bar_class(purpose, progress)  # first, since it silences a warning of the import
    download = getattr(import_extra("huggingface_hub", "pretrained", purpose), function)
    callers_error = sys.exception()
    try:
        with progress:
            return download(repository, *args, tqdm_class=bar, **options)
    except Exception as failure:  # its HTTP client's errors have no common base
        reason = failure_reason(failure, callers_error)
    # Raised out here so that it has no context: the client's errors quote `HF_ENDPOINT`, with any password in it.
    raise DownloadError(f"{problem}: {repository} could not be fetched from Hugging Face ({reason}). {remedy}")


class HubWeights(NamedTuple):
    """One commit of a repository, so that the weights never change under a program."""

    repository: str
    revision: str
    credit: str
    rename: Callable[[str], str]

    def load(self) -> dict[str, Data]:
        """The values by our names. They are downloaded once, into the cache of `huggingface_hub`."""
        for module in ("huggingface_hub", "safetensors"):
            import_extra(module, "pretrained", f"Fetching {self.repository}")
        problem = "there are no pretrained weights here"
        remedy = "Try again with a connection, or pass the folder of MXNet's own file as root=."
        path = fetch("hf_hub_download", self.repository, problem, remedy, "model.safetensors", revision=self.revision)
        stored = load_named_arrays(path)
        return {self.rename(name): data for name, data in stored.items() if not name.endswith("num_batches_tracked")}


HUB_WEIGHTS = {
    "resnet18_v1": HubWeights(
        "timm/resnet18.a1_in1k",
        "491b427b45c94c7fb0e78b5474cc919aff584bbf",
        "trained on ImageNet-1k by the timm project (Wightman, Touvron and Jégou, 2021), under Apache-2.0",
        _resnet_name,
    )
}
