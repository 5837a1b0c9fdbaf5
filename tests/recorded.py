"""Comparing scenarios with the answers that tools/record_training.py recorded from MXNet."""

from pathlib import Path

import numpy as np
import pytest

import autodiff as mx


def matches_mxnet(scenarios, folder, tolerance):
    """A test for each scenario of both generations."""
    cases = [(generation, name) for generation in ("v1", "v2") for name in getattr(scenarios, generation.upper())]

    @pytest.mark.parametrize(("generation", "name"), cases)
    def test(generation, name):
        with np.load(Path(__file__).parent / "fixtures" / f"{folder}_{generation}.npz") as answers:
            expected = answers[name]
        actual = np.asarray(getattr(scenarios, generation.upper())[name](mx))
        assert actual.shape == expected.shape
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance * abs(expected).max())
        else:
            np.testing.assert_array_equal(actual, expected)

    return test
