"""The files of a checkpoint, in a folder or on Hugging Face. Only JSON and safetensors are ever read."""

from __future__ import annotations

import glob
import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from autodiff.core.dtypes import Data
from autodiff.core.errors import ArgumentError, ArgumentTypeError, FormatError, MissingFileError
from autodiff.formats import kinds
from autodiff.formats.safetensors_files import read_safetensors
from autodiff.gluon.downloads import DownloadError
from autodiff.gluon.model_zoo.hub import fetch

_WEIGHTS, _INDEX = "model.safetensors", "model.safetensors.index.json"
_REPOSITORY = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")
_SHARD = re.compile(r"\w[\w.-]*\.safetensors")
_REMEDY = "Check the name and the connection, or pass a folder that has its files."


class Checkpoint:
    """A folder, or else a repository's name. All of a repository's files come from one commit."""

    def __init__(self, name_or_folder: str | os.PathLike[str], revision: str | None = None) -> None:
        if not isinstance(name_or_folder, str | os.PathLike):
            raise ArgumentTypeError(
                f"from_pretrained: expected a name or a folder, got {type(name_or_folder).__name__}."
            )
        self.name = os.fspath(name_or_folder)
        self._revision = revision
        self._folder = Path(os.path.expanduser(self.name))
        self._is_local = bool(self.name) and self._folder.is_dir()
        if self._is_local and revision is not None:
            raise ArgumentError(
                f"from_pretrained: {self.name} is a folder, which has no revisions. Leave revision out."
            )
        if not self._is_local and not (isinstance(name_or_folder, str) and _REPOSITORY.fullmatch(self.name)):
            raise MissingFileError(f"from_pretrained: {self.name!r} is no folder, and no name such as 'owner/model'.")

    def _present(self, names: Sequence[str]) -> list[str]:
        """Those of the files that it has. A repository's are downloaded once, into the hub's cache."""
        if not self._is_local:
            options = {"revision": self._revision, "allow_patterns": list(map(glob.escape, names))}
            self._folder = Path(fetch("snapshot_download", self.name, "from_pretrained", _REMEDY, **options))
            self._revision = self._folder.name
        return [name for name in names if os.path.isfile(self._folder / name)]

    def _missing(self, name: str, advice: str = "") -> Exception:
        if self._is_local:
            return MissingFileError(f"from_pretrained: the folder {self.name} has no {name}. {advice}".strip())
        return DownloadError(
            f"from_pretrained: {name} of {self.name} could not be fetched from Hugging Face: "
            f"the repository has none, or it is not in the cache and there is no connection. {advice}".strip()
        )

    def path(self, name: str) -> Path:
        """Where a file lies that it must have."""
        if not self._present([name]):
            raise self._missing(name)
        return self._folder / name

    def settings(self, name: str, required: bool = True) -> dict[str, Any]:
        """What a JSON file holds; nothing if the file is absent and not `required`."""
        if not required and not self._present([name]):
            return {}
        with kinds.reading(self.path(name)) as file:
            try:
                content = json.load(file)
            except (ValueError, RecursionError) as cause:
                raise FormatError(f"it is not valid JSON ({cause}). Copy or download it again.") from None
            if not isinstance(content, dict):
                raise FormatError(f"expected a JSON object, got a {type(content).__name__}.")
        return content

    def tensors(self) -> dict[str, Data]:
        """The weights by name, from one file or from shards."""
        tensors: dict[str, Data] = {}
        for name in self._weight_files():
            with kinds.reading(self.path(name)) as file:
                shard = read_safetensors(file)
                if repeated := shard.keys() & tensors.keys():
                    raise FormatError(f"another shard has {min(repeated)!r} too. Copy or download them again.")
            tensors |= shard
        return tensors

    def _weight_files(self) -> list[str]:
        present = self._present([_WEIGHTS, _INDEX])
        if not present:
            raise self._missing(
                _WEIGHTS, "Pickles such as pytorch_model.bin are never read: convert them to safetensors."
            )
        if _WEIGHTS in present:
            return [_WEIGHTS]
        places = self.settings(_INDEX).get("weight_map")
        if not isinstance(places, dict) or not all(isinstance(x, str) and _SHARD.fullmatch(x) for x in places.values()):
            raise FormatError(f"{self._folder / _INDEX}: weight_map must name .safetensors files in the same folder.")
        return sorted(set(places.values()))
