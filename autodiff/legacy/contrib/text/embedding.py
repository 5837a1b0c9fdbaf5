"""Vocabularies with a vector for each token."""

from __future__ import annotations

import functools
import importlib.resources
import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path as Location
from typing import Any, ClassVar

import numpy as np

from autodiff import ndarray as nd
from autodiff.core.dtypes import FLOAT32, Data
from autodiff.core.errors import ArgumentError, ArgumentTypeError, ShapeError
from autodiff.engine.array import default_dialect, from_data
from autodiff.formats import kinds
from autodiff.formats.atomic import Path
from autodiff.formats.word_vectors import read_word_vectors
from autodiff.formats.zip_archives import zip_member
from autodiff.gluon.contrib.data.vocabulary import Vocabulary
from autodiff.gluon.downloads import _get_repo_file_url, data_dir, download

__all__ = [
    "CompositeEmbedding", "CustomEmbedding", "FastText", "GloVe", "create", "get_pretrained_file_names", "register",
]  # fmt: skip

_KINDS: dict[str, Any] = {}


def register(embedding_cls: type) -> type:
    """A class decorator that lets `create` make it by its name."""
    _KINDS[embedding_cls.__name__.lower()] = embedding_cls
    return embedding_cls


def _kind(name: str) -> Any:
    if name.lower() not in _KINDS:
        raise ArgumentError(f"there is no embedding {name!r}. Use one of {list(_KINDS)}.")
    return _KINDS[name.lower()]


def create(embedding_name: str, **kwargs: Any) -> Any:
    """An embedding of the class "glove" or "fasttext"."""
    return _kind(embedding_name)(**kwargs)


def get_pretrained_file_names(embedding_name: str | None = None) -> Any:
    """The published files of one class, or a dict with those of each."""
    if embedding_name is None:
        return {name: get_pretrained_file_names(name) for name in _KINDS}
    return list(_published().get(_kind(embedding_name).__name__.lower(), ()))


@functools.cache
def _published() -> dict[str, dict[str, list[str]]]:
    """For each class and file: its archive, and the archive's SHA-1."""
    return json.loads(importlib.resources.files(__package__).joinpath("embeddings.json").read_text("utf-8"))


class _TokenEmbedding(Vocabulary):
    """`idx_to_vec` has a row of `vec_len` numbers for each token. Row 0 is that of every unknown token."""

    idx_to_vec: Any

    @property
    def vec_len(self) -> int:
        """The length of each vector."""
        return self.idx_to_vec.shape[1]

    def _fill(self, vectors: dict[Any, Data], init_unknown_vec: Callable[..., Any], vocabulary: Any) -> None:
        """Take the tokens of `vocabulary`, or else add those of `vectors`."""
        if vocabulary is None:
            self._number(list(dict.fromkeys([*self.idx_to_token, *vectors])))
        else:
            self._adopt(vocabulary)
        unknown = vectors.get(self.unknown_token)
        if unknown is None:
            unknown = np.asarray(init_unknown_vec(shape=len(next(iter(vectors.values())))))
        table = np.array([vectors.get(token, unknown) for token in self.idx_to_token])
        self.idx_to_vec = from_data(table, FLOAT32, default_dialect())

    def _adopt(self, vocabulary: Vocabulary) -> None:
        if not isinstance(vocabulary, Vocabulary):
            raise ArgumentTypeError(f"{type(self).__name__}: expected a Vocabulary, got {type(vocabulary).__name__}.")
        self._number(vocabulary.idx_to_token)
        self.unknown_token = vocabulary.unknown_token
        self.reserved_tokens = vocabulary.reserved_tokens

    def get_vecs_by_tokens(self, tokens: Any, lower_case_backup: bool = False) -> Any:
        """The vector of a token, or a row for each in a list. `lower_case_backup` looks for one that it lacks so."""
        listed = tokens if isinstance(tokens, list) else [tokens]
        if lower_case_backup:
            listed = [token if token in self.token_to_idx else token.lower() for token in listed]
        rows = self.idx_to_vec[np.array(self.to_indices(listed), np.int64)]
        return rows if isinstance(tokens, list) else rows[0]

    def update_token_vectors(self, tokens: Any, new_vectors: Any) -> None:
        """Overwrite the vector of a token, or of each in a list. For unknown ones, name `unknown_token`."""
        listed = tokens if isinstance(tokens, list) else [tokens]
        if strangers := [token for token in listed if token not in self.token_to_idx]:
            raise ArgumentError(
                f"update_token_vectors: {strangers[:8]} are unknown. Did you mean {self.unknown_token!r}?"
            )
        shape = (len(listed), self.vec_len)
        if (1, *new_vectors.shape)[-2:] != shape:
            raise ShapeError(f"update_token_vectors: new_vectors has shape {new_vectors.shape}. Give it {shape}.")
        self.idx_to_vec[np.array(self.to_indices(listed), np.int64)] = new_vectors.reshape(shape)


class CustomEmbedding(_TokenEmbedding):
    """The vectors in a text file, for its own tokens or for those of `vocabulary`. `kwargs` are `Vocabulary`'s.

    An unknown token gets the file's vector for `unknown_token`, or else `init_unknown_vec(shape=vec_len)`.
    """

    def __init__(
        self,
        pretrained_file_path: Path,
        elem_delim: str = " ",
        encoding: str = "utf8",
        init_unknown_vec: Callable[..., Any] = nd.zeros,
        vocabulary: Vocabulary | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        with kinds.reading(os.path.expanduser(pretrained_file_path)) as file:
            self._fill(read_word_vectors(file, elem_delim, encoding), init_unknown_vec, vocabulary)


class _Published(_TokenEmbedding):
    _folder: ClassVar[str]
    _usual_file: ClassVar[str]

    def __init__(
        self,
        pretrained_file_name: str | None = None,
        embedding_root: Path | None = None,
        init_unknown_vec: Callable[..., Any] = nd.zeros,
        vocabulary: Vocabulary | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        name = pretrained_file_name or self._usual_file
        if name not in _published()[self._folder]:
            raise ArgumentError(f"{type(self).__name__}: there is no file {name!r}. See get_pretrained_file_names.")
        root = Location(embedding_root or Location(data_dir(), "embeddings")).expanduser() / self._folder
        self._fill(self._read(root, name), init_unknown_vec, vocabulary)

    def _read(self, root: Location, name: str) -> dict[str, Data]:
        """The file, unpacked or within its archive. Only a download is checked against its digest."""
        if (root / name).is_file():
            with kinds.reading(root / name) as file:
                return read_word_vectors(file, " ", "utf8")
        archive, digest = _published()[self._folder][name]
        if not (root / archive).is_file():
            download(_get_repo_file_url(f"gluon/embeddings/{self._folder}", archive), root / archive, sha1_hash=digest)
        with kinds.reading(root / archive) as file, zip_member(file, name) as member:
            return read_word_vectors(member, " ", "utf8")


@register
class GloVe(_Published):
    """As `CustomEmbedding`, with the vectors of Pennington, Socher and Manning, which are downloaded if need be."""

    _folder = "glove"
    _usual_file = "glove.840B.300d.txt"


@register
class FastText(_Published):
    """As `GloVe`, with the vectors of Bojanowski, Grave, Joulin and Mikolov (CC BY-SA 3.0)."""

    _folder = "fasttext"
    _usual_file = "wiki.simple.vec"


class CompositeEmbedding(_TokenEmbedding):
    """For each token of `vocabulary`, the vectors of several embeddings, joined."""

    def __init__(self, vocabulary: Vocabulary, token_embeddings: _TokenEmbedding | Sequence[_TokenEmbedding]) -> None:
        super().__init__()
        self._adopt(vocabulary)
        parts = [token_embeddings] if isinstance(token_embeddings, _TokenEmbedding) else token_embeddings
        table = np.hstack([part.get_vecs_by_tokens(self.idx_to_token).asnumpy() for part in parts])
        self.idx_to_vec = from_data(table, FLOAT32, default_dialect())
