"""ImageDetIter and its augmenters: boxes must follow what they mark."""

import json

import numpy as np
import pytest

import autodiff as mx
from autodiff import image
from tests.data.scenarios import PIXELS, png, write_images, write_scenes
from tests.support import refuses

pytest.importorskip("PIL")
# Class k is a box in which channel k is lit. The last column must come through untouched.
LABEL = np.array([[0, 0.1, 0.1, 0.5, 0.5, 7], [1, 0.6, 0.6, 0.9, 0.9, 8]], "float32")
SCENE = np.zeros((40, 60, 3), "uint8")
SCENE[4:20, 6:30, 0] = SCENE[24:36, 36:54, 1] = 255


def outcomes(augmenter):
    """The pixels and the label of many draws, once it is checked that the boxes fit."""
    for _ in range(100):
        given = LABEL.copy()
        picture, label = augmenter(mx.nd.array(SCENE, dtype="uint8"), given)
        pixels = picture.asnumpy()
        np.testing.assert_array_equal(given, LABEL)
        for kind, *corners, extra in label:
            rows, columns = np.nonzero(pixels[..., int(kind)] == 255)
            lit = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
            np.testing.assert_allclose(np.multiply(corners, pixels.shape[1::-1] * 2), lit, atol=1e-3)
            assert extra == kind + 7
        yield pixels, label


def test_crops_keep_their_constraints():
    counts = set()
    for pixels, label in outcomes(image.DetRandomCropAug(0.5, (0.5, 2), (0.1, 0.6), 0.7)):
        covered = (pixels == 255).sum((0, 1))[:2] / (SCENE == 255).sum((0, 1))[:2]
        assert label[:, 0].tolist() == np.nonzero(covered > 0.7)[0].tolist() and covered[covered > 0].min() >= 0.5
        assert 0.09 < pixels.size / SCENE.size < 0.62 and 0.48 < pixels.shape[1] / pixels.shape[0] < 2.02
        counts.add(len(label))
    assert counts == {1, 2}


def test_pads_keep_their_constraints():
    for pixels, label in outcomes(image.DetRandomPadAug((0.5, 2), (1.5, 3), pad_val=9)):
        assert len(label) == 2 and 1.48 < pixels.size / SCENE.size < 3.03
        assert (pixels == 9).sum() == pixels.size - SCENE.size


def test_choices_and_impossible_crops():
    choice = image.DetRandomSelectAug([image.DetHorizontalFlipAug(1)], skip_prob=0.8)
    assert 5 < sum(label[0, 1] > 0.4 for _, label in outcomes(choice)) < 35
    assert {pixels.shape for pixels, _ in outcomes(image.DetRandomCropAug(1, max_attempts=2))} == {SCENE.shape}
    several = image.CreateMultiRandCropAugmenter([0.1, 0.5], area_range=[(0.1, 1), (0.2, 1)])
    options = [json.loads(text)[1] for text in several.dumps()[1]]
    assert [(x["min_object_covered"], x["area_range"]) for x in options] == [(0.1, [0.1, 1]), (0.5, [0.2, 1])]


def test_the_iterator_with_every_augmenter(tmp_path):
    (tmp_path / "a.png").write_bytes(png(SCENE))
    rows = [[[2, 6, *LABEL.ravel()], "a.png"], [[2, 6], "a.png"]]
    options = {"rand_crop": 1, "rand_pad": 0.5, "rand_mirror": True, "hue": 0.1, "resize": 20, "mean": True}

    def batch():
        mx.random.seed(3)
        return next(image.ImageDetIter(2, (3, 8, 9), imglist=rows, path_root=tmp_path, **options))

    first, second = batch(), batch()
    assert first.data[0].shape == (2, 3, 8, 9) and first.data[0].tolist() == second.data[0].tolist()
    assert (
        first.label[0].shape == (2, 2, 6) and first.label[0][0, 0, 0] >= 0 and (first.label[0][1] == -1).asnumpy().all()
    )


def test_label_shapes(tmp_path):
    path = write_scenes(mx, tmp_path)
    whole, part = image.ImageDetIter(1, (3, 4, 4), path), image.ImageDetIter(1, (3, 4, 4), path, num_parts=3)
    assert part.label_shape == (1, 5) and next(whole.sync_label_shape(part)).label[0].shape == (1, 2, 5)
    with refuses(ValueError, "Only add rows"):
        whole.reshape(label_shape=(1, 5))
    with refuses(ValueError, "1 or 3"):
        whole.reshape((2, 4, 4))
    with refuses(ValueError, "header's length"):
        image.ImageDetIter(1, (3, 4, 4), write_images(mx, tmp_path))


def test_a_subclass_replaces_the_steps_of_image_iter(tmp_path):
    class Own(image.ImageIter):
        def next_sample(self):
            label, content = super().next_sample()
            return label + 10, content

        def postprocess_data(self, datum):
            return super().postprocess_data(datum) * 2

    (batch,) = Own(2, (3, 7, 10), path_imgrec=write_images(mx, tmp_path, 2))
    assert batch.label[0].tolist() == [10, 11]
    np.testing.assert_array_equal(batch.data[0][0].asnumpy(), PIXELS.transpose(2, 0, 1) * 2.0)
