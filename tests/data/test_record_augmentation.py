"""The random options of ImageRecordIter. Those with one answer are among the recorded scenarios."""

import colorsys

import numpy as np
import pytest

import autodiff as mx
from autodiff.image.record_augmentation import shift_hsl
from tests.data.scenarios import PIXELS, png, write_images, write_records
from tests.support import refuses

pytest.importorskip("PIL")
ROWS, COLUMNS = np.indices((40, 60))
RAMP = np.dstack([COLUMNS * 4, ROWS * 4, ROWS * 0]).astype("uint8")


def draws(folder, pixels, side, count=200, **options):
    path = write_records(mx, folder, [mx.recordio.pack((0, 0.0, 0, 0), png(pixels))])
    iterator = mx.io.ImageRecordIter(path_imgrec=path, data_shape=(3, side, side), batch_size=count, **options)
    return next(iterator).data[0].asnumpy()


# The ranges of the map from result to source, as MXNet 1.9.1 draws them.
@pytest.mark.parametrize(
    ("options", "low", "high"),
    [
        ({"max_rotate_angle": 10}, [0.98, -0.17, -0.17, 0.98], [1, 0.17, 0.17, 1]),
        ({"max_shear_ratio": 0.3}, [1, -0.3, 0, 1], [1, 0.3, 0, 1]),
        ({"max_shear_ratio": 0.3, "rotate": 90}, [0, -1, 1, -0.3], [0, -1, 1, 0.3]),
        ({"max_aspect_ratio": 0.3}, [0.85, 0, 0, 0.88], [1.15, 0, 0, 1.21]),
        ({"min_random_scale": 0.7, "max_random_scale": 1.5}, [0.67, 0, 0, 0.67], [1.43, 0, 0, 1.43]),
        ({"min_crop_size": 10, "max_crop_size": 30, "rand_crop": True}, [0.49, 0, 0, 0.49], [1.5, 0, 0, 1.5]),
    ],
)
def test_ranges_of_warps(options, low, high, tmp_path):
    places = np.column_stack([*np.indices((20, 20)).reshape(2, -1)[::-1], np.ones(400)])
    maps = (draws(tmp_path, RAMP, 20, **options)[:, :2].reshape(-1, 2, 400) / 4 @ np.linalg.pinv(places).T)[..., :2]
    np.testing.assert_allclose([maps.min(0).ravel(), maps.max(0).ravel()], [low, high], atol=0.03)


def test_a_warp_fills_its_corners(tmp_path):
    turned = draws(tmp_path, RAMP[:, :40], 40, 1, rotate=45, fill_value=77)[0]
    assert turned[:, 0, 0].tolist() == [77] * 3 and turned[2, 20, 20] == 0


@pytest.mark.parametrize("shift", [(0, 0, 0), (-0.3, 0.2, -0.1), (0.9, -0.4, 0.5)])
def test_hsl_shifts_are_colorsys(shift):
    pixels = np.vstack([PIXELS.reshape(-1, 3), [[0, 0, 0], [255, 255, 255], [9, 9, 9]]])
    expected = [
        colorsys.hls_to_rgb(hue + shift[0], np.clip(light + shift[2], 0, 1), np.clip(full + shift[1], 0, 1))
        for hue, light, full in (colorsys.rgb_to_hls(*pixel / 255) for pixel in pixels)
    ]
    np.testing.assert_allclose(shift_hsl(pixels, *shift), np.multiply(expected, 255), atol=0.01)


@pytest.mark.parametrize(("name", "axis"), [("random_h", 0), ("random_l", 1), ("random_s", 2)])
def test_spread_of_hsl(name, axis, tmp_path):
    colours = draws(tmp_path, np.full((1, 1, 3), [80, 180, 170], "uint8"), 1, 400, **{name: 40})[..., 0, 0]
    spread = np.std([colorsys.rgb_to_hls(*colour / 255) for colour in colours], 0) * [180, 255, 255]
    np.testing.assert_allclose(spread, np.eye(3)[axis] * 18.8, atol=1.5)  # MXNet's


def test_contrast_and_illumination(tmp_path):
    flat = np.full((1, 1, 3), [180, 100, 80], "uint8")
    contrasted = draws(tmp_path, flat, 1, max_random_contrast=0.5, mean_r=80)[..., 0, 0]
    lit = draws(tmp_path, flat, 1, max_random_illumination=20, scale=0.5, std_r=2, mean_r=80)[..., 0, 0]
    np.testing.assert_allclose([contrasted.min(0), contrasted.max(0)], [[50, 50, 40], [150, 150, 120]], atol=3)
    np.testing.assert_allclose([lit.min(0), lit.max(0)], [[20, 40, 30], [30, 60, 50]], atol=0.5)


def test_a_missing_mean_image_is_computed_and_kept(tmp_path):
    options = {"path_imgrec": write_images(mx, tmp_path), "batch_size": 5, "mean_img": tmp_path / "mean", "scale": 2}
    for _ in range(2):
        (batch,) = mx.io.ImageRecordIter(data_shape=(3, 7, 10), **options)
        assert [np.unique(x).tolist() for x in batch.data[0].asnumpy()] == [[-4], [-2], [0], [2], [4]]
    np.testing.assert_array_equal(mx.nd.load(tmp_path / "mean")["mean_img"].asnumpy(), PIXELS.transpose(2, 0, 1) + 2)
    with refuses(ValueError, "Name a new file"):
        mx.io.ImageRecordIter(data_shape=(3, 4, 4), **options)


def test_bytes_with_float_labels(tmp_path):
    (batch,) = mx.io.ImageRecordUInt8Iter(path_imgrec=write_images(mx, tmp_path), data_shape=(3, 7, 10), batch_size=5)
    np.testing.assert_array_equal(batch.data[0][0].asnumpy(), PIXELS.transpose(2, 0, 1), strict=True)
    assert batch.label[0].dtype == np.float32


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_crop_size": 10}, "min_crop_size"),
        ({"min_crop_size": 50, "max_crop_size": 50}, "smaller than max_crop_size"),
        ({"max_aspect_ratio": 1}, "aspect_ratio"),
        ({"random_resized_crop": True, "max_random_scale": 2}, "chooses the size"),
        ({"mean_img": "mean", "mean_g": 1}, "either mean_img"),
        ({"random_hue": 1}, "random_hue"),
    ],
)
def test_bad_options(options, message, tmp_path):
    with pytest.raises(mx.MXNetError, match=f"ImageRecordIter: .*{message}"):
        draws(tmp_path, RAMP, 8, 1, **options)
