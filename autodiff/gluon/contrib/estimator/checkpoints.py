"""`CheckpointHandler`, and the index that says which checkpoints are whole."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import re
import tempfile
from typing import Any

from autodiff.core.errors import ArgumentError, FormatError, MXNetError
from autodiff.core.random_keys import keys
from autodiff.formats.atomic import Path, atomic_write
from autodiff.gluon.contrib.estimator.events import Periodic
from autodiff.gluon.contrib.estimator.history import History
from autodiff.gluon.contrib.estimator.metrics import Mode, Watch

_VERSION = 1
_TAG = re.compile(r"epoch\d+batch\d+")


@dataclasses.dataclass
class _Index:
    """The checkpoints that are kept, oldest first, and where the training stood at the last of them."""

    tags: list[str]
    epochs: int
    batches: int
    best: float | None
    random_state: int
    history: list[dict[str, float]]
    other_random_states: list[int] = dataclasses.field(default_factory=list)  # of ranks 1, 2 and so on

    def write(self, path: str) -> None:
        with atomic_write(path) as file:
            file.write(json.dumps({"version": _VERSION} | vars(self)).encode())

    @classmethod
    def read(cls, path: str) -> _Index:
        try:
            with open(path, encoding="utf-8-sig") as file:
                fields = json.load(file)
            if (version := fields.pop("version")) != _VERSION:
                raise ValueError(f"it has version {version!r}, and this release reads {_VERSION}")
            index = cls(**fields)
            random_states = [index.random_state, *index.other_random_states]
            counts = [index.epochs, index.batches, *random_states, *(row["batches"] for row in index.history)]
            if not all(isinstance(count, int) and 0 <= count < 2**64 for count in counts):
                raise ValueError("a count is no natural number")
            if not index.tags or not all(map(_TAG.fullmatch, index.tags)):
                raise ValueError("it does not name checkpoints")
            if not all(isinstance(x, int | float) for row in index.history for x in [index.best or 0, *row.values()]):
                raise ValueError("a metric is no number")
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as cause:
            raise FormatError(f"CheckpointHandler: {path} is no index of checkpoints: {cause}.") from None
        return index


class CheckpointHandler(Periodic):
    """Saves parameters and trainer states in `model_dir`, every so many epochs or batches, keeping the latest few.

    With `save_best`, those at the best value of `monitor` are also kept, as `<model_prefix>-best`.
    With `resume_from_checkpoint`, `fit` goes on from the latest, and counts its `epochs` or `batches` from the start.
    In an MPI job rank 0 writes, and every rank reads.
    """

    def __init__(
        self,
        model_dir: Path,
        model_prefix: str = "model",
        monitor: Any = None,
        verbose: int = 0,
        save_best: bool = False,
        mode: Mode = "auto",
        epoch_period: int | None = 1,
        batch_period: int | None = None,
        max_checkpoints: int = 5,
        resume_from_checkpoint: bool = False,
    ) -> None:
        super().__init__(epoch_period, batch_period)
        if not max_checkpoints >= 1:
            raise ArgumentError(f"CheckpointHandler: max_checkpoints must be at least 1, got {max_checkpoints}.")
        self._watch = Watch("CheckpointHandler", monitor, mode) if save_best else None
        self.model_dir, self.model_prefix, self.monitor, self.verbose = model_dir, model_prefix, monitor, verbose
        self.save_best, self.max_checkpoints = save_best, max_checkpoints
        self.resume_from_checkpoint = resume_from_checkpoint
        self._tags: list[str] = []
        self._has_graph = False
        os.makedirs(model_dir, exist_ok=True)

    @property
    def saved_checkpoints(self) -> list[str]:
        """The names of the checkpoints that are kept, without their extensions, oldest first."""
        return [f"{self.model_prefix}-{tag}" for tag in self._tags]

    def _path(self, ending: str) -> str:
        return os.path.join(self.model_dir, f"{self.model_prefix}-{ending}")

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        """Start counting, from the latest checkpoint if asked to."""
        super().train_begin(estimator)
        self._tags, self._has_graph = [], False
        if self._watch:
            self._watch.restart()
        if not self.resume_from_checkpoint:
            return
        index = _Index.read(path) if os.path.exists(path := self._path("checkpoints.json")) else None
        found = f"the checkpoint {index.tags[-1]}" if index else "no checkpoint"
        estimator.trainer._ranks().meet("looks in model_dir", [found])
        if index:
            self._resume(estimator, index)
        else:
            self._refuse_unlisted()

    def _refuse_unlisted(self) -> None:
        pattern = re.compile(rf"{re.escape(self.model_prefix)}-{_TAG.pattern}\.params")
        if found := sorted(filter(pattern.fullmatch, os.listdir(self.model_dir))):
            raise FormatError(
                f"CheckpointHandler: {self.model_dir} has {found[-1]} but no {self.model_prefix}-checkpoints.json, as "
                "when MXNet wrote it. Load the parameters with net.load_parameters, and train into another folder."
            )

    def _resume(self, estimator: Any, index: _Index) -> None:
        limit, done = ("max_epoch", index.epochs) if estimator.max_epoch else ("max_batch", index.batches)
        if done >= getattr(estimator, limit):
            raise ArgumentError(
                f"CheckpointHandler: {self.model_dir} already holds {index.epochs} epochs and {index.batches} batches. "
                "Ask fit for more, or leave resume_from_checkpoint out to start again."
            )
        estimator.net.load_parameters(self._path(f"{index.tags[-1]}.params"), estimator.device)
        estimator.trainer.load_states(self._path(f"{index.tags[-1]}.states"))
        setattr(estimator, limit, getattr(estimator, limit) - done)
        estimator.history = History.resumed(index.history, index.batches)
        self._tags, self.current_epoch, self.current_batch = index.tags, index.epochs, index.batches
        random_states = dict(enumerate([index.random_state, *index.other_random_states]))
        keys.state = random_states.get(estimator.trainer._ranks().rank, keys.state)
        if self._watch:
            self._watch.restart(index.best)
        estimator.logger.info(f"Resumed from {self.saved_checkpoints[-1]}.")

    def _act(self, estimator: Any, within_epoch: bool) -> None:
        # MXNet's names: the epoch's number from 0, then the batch's number, or at an epoch's end the count of batches.
        tag = f"epoch{self.current_epoch - (not within_epoch)}batch{self.current_batch - within_epoch}"
        ranks = estimator.trainer._ranks()
        is_best = self._watch and self._watch.improved(ranks)
        tags = [*(kept for kept in self._tags if kept != tag), tag]
        dropped, self._tags = tags[: -self.max_checkpoints], tags[-self.max_checkpoints :]
        best = self._watch.best if self._watch else None
        own, *others = map(int, ranks.gather("saves a checkpoint", str(keys.state).encode()))
        index = _Index(self._tags, self.current_epoch, self.current_batch, best, own, estimator.history.epochs, others)
        ranks.on_rank_0("saves a checkpoint", lambda: self._write(estimator, index, bool(is_best), dropped))

    def _write(self, estimator: Any, index: _Index, is_best: bool, dropped: list[str]) -> None:
        self._save_graph(estimator)
        self._save(estimator, index.tags[-1])
        if is_best:
            self._save(estimator, "best")
        index.write(self._path("checkpoints.json"))  # last, so that it never names half a checkpoint
        for ending in [f"{old}.{kind}" for old in dropped for kind in ("params", "states")]:
            with contextlib.suppress(FileNotFoundError):
                os.remove(self._path(ending))

    def _save(self, estimator: Any, tag: str) -> None:
        estimator.net.save_parameters(self._path(f"{tag}.params"))
        estimator.trainer.save_states(self._path(f"{tag}.states"))
        if self.verbose:
            estimator.logger.info(f"Saved {self._path(tag)}.params and .states.")

    def _save_graph(self, estimator: Any) -> None:
        """Write a hybridized network's graph, once."""
        if self._has_graph or not getattr(estimator.net, "_active", False):
            return
        self._has_graph = True
        with tempfile.TemporaryDirectory(dir=self.model_dir, prefix=".") as scratch:
            try:
                os.replace(estimator.net.export(os.path.join(scratch, "net"))[0], self._path("symbol.json"))
            except MXNetError as obstacle:  # the checkpoints do not need it
                estimator.logger.warning(f"The graph is not saved: {obstacle}")
