"""Comparing scenarios with the answers that tools/record_training.py recorded from MXNet."""

from pathlib import Path

import numpy as np
import pytest

import autodiff as mx


def matches_mxnet(scenarios, folder, tolerance):
    """A test for each scenario of both generations. A scenario may have a `tolerance` of its own."""
    cases = [(generation, name) for generation in ("v1", "v2") for name in getattr(scenarios, generation.upper())]

    @pytest.mark.parametrize(("generation", "name"), cases)
    def test(generation, name):
        with np.load(Path(__file__).parents[1] / "fixtures" / f"{folder}_{generation}.npz") as answers:
            expected = answers[name]
        scenario = getattr(scenarios, generation.upper())[name]
        actual, allowed = np.asarray(scenario(mx)), getattr(scenario, "tolerance", tolerance)
        assert actual.shape == expected.shape
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(actual, expected, rtol=allowed, atol=allowed * abs(expected).max())
        else:
            np.testing.assert_array_equal(actual, expected)

    return test
