"""The files that real MXNet wrote, and its results, as tools/record_model_files.py recorded them."""

import functools
import json
import pathlib

import numpy as np


@functools.cache
def recorded(generation):
    with np.load(pathlib.Path(__file__).parents[1] / f"fixtures/model_files_{generation}.npz") as archive:
        return dict(archive)


def facts(topic):
    return json.loads(recorded(1)["file/facts.json"].tobytes())[topic]


def unpack(generation, folder):
    for key, content in recorded(generation).items():
        if key.startswith("file/"):
            content.tofile(folder / key.removeprefix("file/"))
    return folder
