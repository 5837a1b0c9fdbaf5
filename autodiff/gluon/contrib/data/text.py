"""The WikiText sets for language models (Merity, Xiong, Bradbury and Socher; CC BY-SA)."""

from __future__ import annotations

import collections
import contextlib
import io
from collections.abc import Iterator
from pathlib import Path as Location
from typing import IO, Any, ClassVar

import numpy as np

from autodiff.core.devices import CPU
from autodiff.core.dtypes import INT32
from autodiff.core.errors import ArgumentError, FormatError
from autodiff.engine.array import default_dialect, from_data
from autodiff.formats import kinds
from autodiff.formats.atomic import Path
from autodiff.formats.zip_archives import zip_member
from autodiff.gluon.contrib.data.vocabulary import Vocabulary
from autodiff.gluon.data.dataset import Dataset
from autodiff.gluon.downloads import _get_repo_file_url, data_dir, download

__all__ = ["WikiText2", "WikiText103"]

EOS_TOKEN = "<eos>"
_FILES = {"train": "wiki.train.tokens", "validation": "wiki.valid.tokens", "test": "wiki.test.tokens"}


class WikiText2(Dataset):
    """Two million tokens of Wikipedia. A sample is `seq_len` token numbers, and the same moved on by one.

    `segment` is "train", "validation" or "test". Each line ends in `<eos>`. `vocabulary` is `vocab`, or else is built
    from `frequencies`, so pass the training set's to the others. What `root` lacks is downloaded.
    """

    _namespace: ClassVar[str] = "wikitext-2"
    _digest: ClassVar[str] = "3c914d17d80b1459be871a5039ac23e752a53cbe"

    def __init__(self, root: Path | None = None, segment: str = "train", vocab: Any = None, seq_len: int = 35) -> None:
        if segment not in _FILES or seq_len < 1:
            raise ArgumentError(
                f"{type(self).__name__}: give a segment among {list(_FILES)} and a positive seq_len, "
                f"got {segment!r} and {seq_len}."
            )
        self._root = Location(root or Location(data_dir(), "datasets", self._namespace)).expanduser()
        self._name = _FILES[segment]
        self.frequencies = collections.Counter(word for line in self._lines() for word in line)
        if not self.frequencies:
            raise FormatError(f"{self._name} in {self._root} has no words. Delete it to fetch it again.")
        self.vocabulary = Vocabulary(self.frequencies, reserved_tokens=[EOS_TOKEN]) if vocab is None else vocab
        numbered = (self.vocabulary.to_indices([*line, EOS_TOKEN]) for line in self._lines())
        tokens = np.fromiter((number for line in numbered for number in line), INT32)
        size = max(len(tokens) - 1, 0) // seq_len * seq_len
        self._data, self._label = (
            from_data(tokens[start : start + size].reshape(-1, seq_len), INT32, default_dialect(), CPU)
            for start in (0, 1)
        )

    @contextlib.contextmanager
    def _opened(self) -> Iterator[IO[bytes]]:
        """The segment's file, unpacked or within the archive. Only a download is checked against its digest."""
        for local in self._root / self._name, self._root / self._namespace / self._name:
            if local.is_file():
                with kinds.opened(local) as file:
                    yield file
                return
        path = self._root / f"{self._namespace}-v1.zip"
        if not path.is_file():
            download(_get_repo_file_url(f"gluon/dataset/{self._namespace}", path.name), path, sha1_hash=self._digest)
        with kinds.reading(path) as file, zip_member(file, f"{self._namespace}/{self._name}") as member:
            yield member

    def _lines(self) -> Iterator[list[str]]:
        """The words of each line that has any."""
        with self._opened() as file:
            try:
                for line in io.TextIOWrapper(file, "utf-8-sig"):
                    if "\0" in line:  # as in UTF-16 without its mark
                        raise UnicodeError("it holds zero bytes")
                    if words := line.split():
                        yield words
            except UnicodeError as cause:
                raise FormatError(f"{self._name} in {self._root} is not UTF-8 ({cause}). Save it as that.") from None

    def __getitem__(self, idx: Any) -> tuple[Any, Any]:
        data, label = (from_data(x._read()[idx], INT32, default_dialect()) for x in (self._data, self._label))
        return data, label

    def __len__(self) -> int:
        return len(self._label)


class WikiText103(WikiText2):
    """As `WikiText2`, with 103 million tokens."""

    _namespace = "wikitext-103"
    _digest = "0aec09a7537b58d4bb65362fee27650eeaba625a"
