"""`nd.image` against results recorded from MXNet, and what its random operators draw."""

import itertools
from pathlib import Path

import numpy as onp
import pytest

from autodiff import nd, np, npx
from tests.operators.records.image import LUMA, hue
from tests.support import assert_close, compiled

RECORDED = dict(onp.load(Path(__file__).parents[1] / "fixtures/image_operators.npz"))
RAMP = onp.arange(48, dtype="float32").reshape(6, 8, 1)


def assert_recorded(result, name):
    assert (result.shape, result.dtype) == (RECORDED[name].shape, RECORDED[name].dtype)
    # OpenCV computes bytes in fixed point.
    onp.testing.assert_allclose(result.asnumpy() * 1.0, RECORDED[name], atol=1 if "uint8" in name else 2e-3)


@pytest.mark.parametrize(("dtype", "interp"), list(itertools.product(["uint8", "float32"], range(5))))
def test_resize_matches_mxnet(dtype, interp):
    for size in (4, 3), (13, 11):
        resized = nd.image.resize(nd.array(RECORDED["image"], dtype=dtype), size, interp=interp)
        assert_recorded(resized, f"resize_{dtype}_{interp}_{size[0]}")


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_lighting_matches_mxnet(dtype):
    lit = npx.image.adjust_lighting(np.array(RECORDED["image"], dtype=dtype), (0.5, -2, 3))
    assert type(lit) is np.ndarray
    assert_recorded(lit, f"lighting_{dtype}")


def test_random_lighting_has_the_spread_of_normal_amounts():
    black = nd.zeros((1, 1, 3))
    components = onp.stack([nd.image.adjust_lighting(black, alpha).asnumpy().ravel() for alpha in onp.eye(3)])
    shifts = onp.stack([nd.image.random_lighting(black, 0.5).asnumpy().ravel() for _ in range(300)])
    assert_close((shifts @ onp.linalg.inv(components)).std(0), [0.5] * 3, 0.1)


def test_factors_and_flips_vary_as_asked():
    one, pair = nd.ones((1, 1, 3)), nd.array([[[0], [1]]])
    factors = [nd.image.random_brightness(one, 0.5, 2)[0, 0, 0].item() for _ in range(300)]
    assert_close(onp.quantile(factors, [0, 0.5, 1]), [0.5, 1.25, 2], 0.05)
    assert 60 < sum(nd.image.random_flip_left_right(pair, 0.3)[0, 0, 0].item() for _ in range(300)) < 120


def test_colour_jitter_changes_only_what_is_asked():
    image = RECORDED["image"].astype("float32")

    def jitter(**amounts):
        none = dict.fromkeys(["brightness", "contrast", "saturation", "hue"], 0)
        return nd.image.random_color_jitter(nd.array(image), **none | amounts).asnumpy()

    assert_close(jitter(), image)
    brighter = jitter(brightness=0.5)
    assert_close(brighter, image * (brighter.sum() / image.sum()))
    paler = jitter(saturation=0.5)
    assert_close(paler @ LUMA, image @ LUMA, 1e-5)
    assert_close((jitter(contrast=0.5) @ LUMA).mean(), (image @ LUMA).mean(), 1e-5)
    turned = jitter(hue=0.1)
    assert_close(turned.max(-1), image.max(-1))
    assert min(abs(hue(image, turns, None) - turned).max() for turns in onp.linspace(-0.1, 0.1, 41)) < 5
    assert not any(onp.allclose(x, image) for x in (brighter, paler, turned))


def test_random_crops_are_parts_of_the_image_from_all_over_it():
    corners = set()
    for _ in range(150):
        part = nd.image.random_crop(nd.array(RAMP), width=5, height=4).asnumpy()
        y, x = divmod(int(part[0, 0, 0]), 8)
        assert_close(part, RAMP[y : y + 4, x : x + 5])
        corners.add((y, x))
    assert corners == set(itertools.product(range(3), range(4)))
    assert nd.image.random_crop(nd.array(RAMP), (0.5, 0.5), (1, 1), width=2, height=2)[0, 0, 0].item() == RAMP[4, 3, 0]


def test_a_random_resized_crop_has_the_area_and_ratio_asked_for_or_is_the_centre():
    part = nd.image.random_resized_crop(nd.array(RAMP), width=6, height=2, area=(0.25, 0.25), ratio=(3, 3)).asnumpy()
    assert_close(part - part[0, 0], RAMP[:2, :6])
    centre = nd.image.random_resized_crop(nd.array(RAMP), width=2, height=2, area=(1, 1), ratio=(9, 9))
    assert_close(centre, RAMP[2:4, 3:5])


@pytest.mark.parametrize("interp", range(5))
@pytest.mark.parametrize("dtype", ["uint8", "float16", "float64"])
def test_eager_and_compiled_resizing_agree_on_parts_of_batches(interp, dtype):
    images = nd.array(onp.random.default_rng(interp).integers(0, 256, (2, 13, 19, 3)), dtype=dtype)

    def part(x):
        return nd.image.random_resized_crop(x, width=5, height=11, interp=interp)

    results = []
    for function in part, compiled(part):
        npx.random.seed(interp)
        results.append(function(images).asnumpy())
    assert results[0].dtype == results[1].dtype == dtype
    onp.testing.assert_allclose(*[x.astype(float) for x in results], atol=1e-9 if dtype == "float64" else 1)
