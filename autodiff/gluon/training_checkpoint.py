"""One file with all that a run needs to go on: parameters, optimizer states, and each rank's random generators."""

from __future__ import annotations

import random
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from autodiff.core.errors import FormatError
from autodiff.core.interrupts import uninterrupted
from autodiff.core.random_keys import keys
from autodiff.distributed.communicator import World
from autodiff.formats import kinds
from autodiff.formats.atomic import Path, atomic_write
from autodiff.gluon.parameter import Parameter
from autodiff.optimizer.checkpoint import decode, encode

_FIELDS = {"parameters", "optimizer", "generators", "progress"}


def save(path: Path, ranks: World, named: Mapping[str, Parameter], states: Callable[[], bytes], progress: Any) -> None:
    """Have rank 0 write the file, with the optimizer's `states`. No rank returns before it is there."""
    own = (keys.state, np.random.get_state(legacy=False), random.getstate())
    generators = [decode(each) for each in ranks.gather("saves a checkpoint", encode(own))]

    def write() -> None:
        saved = {
            "parameters": {name: x._data[0]._read() if x._data else None for name, x in named.items()},
            "optimizer": np.frombuffer(states(), np.uint8),
            "generators": generators,
            "progress": progress,
        }
        with atomic_write(path) as file:
            file.write(encode(saved))

    ranks.on_rank_0("saves a checkpoint", write)


def load(path: Path, ranks: World, named: Mapping[str, Parameter], restore: Callable[[bytes], None]) -> Any:
    """Give every rank what rank 0 reads, and return the progress. `restore` takes the optimizer's states."""

    def read() -> bytes:
        with kinds.reading(path) as file:
            return file.read()

    content = ranks.on_rank_0("loads a checkpoint", read)
    with uninterrupted():
        return _resume(path, content, ranks.rank, named, restore)


def _resume(
    path: Path, content: bytes, rank: int, named: Mapping[str, Parameter], restore: Callable[[bytes], None]
) -> Any:
    with kinds.naming(path):
        saved = decode(content)
        if not (isinstance(saved, dict) and saved.keys() >= _FIELDS):
            raise FormatError("this is not a checkpoint. Give a file that Trainer.save_checkpoint wrote.")
        pairs = _paired(named, saved["parameters"])
        restore(saved["optimizer"].tobytes())
    for parameter, values in pairs:
        parameter._load_init(values, None, cast_dtype=True)
    if rank < len(saved["generators"]):
        keys.state, numpy_state, python_state = saved["generators"][rank]
        np.random.set_state(numpy_state)
        random.setstate(python_state)
    return saved["progress"]


def _paired(named: Mapping[str, Parameter], saved: dict[str, Any]) -> list[tuple[Parameter, Any]]:
    """Each parameter with its saved values: by name, or by position if automatic names have changed."""
    if len(named) != len(saved):
        raise FormatError(f"the checkpoint has {len(saved)} parameters, not {len(named)}. Use the same model.")
    ordered = [saved[name] for name in (named if named.keys() == saved.keys() else saved)]
    pairs = [(x, values) for x, values in zip(named.values(), ordered, strict=True) if values is not None]
    for parameter, values in pairs:
        parameter._learn_shape(values.shape)  # so that a misfit is refused before any value is replaced
    return pairs
