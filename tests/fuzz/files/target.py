"""What the fuzzer must know of a kind of file."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple


class Target(NamedTuple):
    file: str
    examples: list[bytes]
    mutations: list[Callable]
    read: Callable[[Path], object]
    companions: dict[str, bytes] | None = None  # sound files in the same folder
    quick_count: int = 100  # how many damaged ones the default tests read


def written(write, name="file"):
    with tempfile.TemporaryDirectory() as folder:
        write(f"{folder}/{name}")
        return Path(folder, name).read_bytes()
