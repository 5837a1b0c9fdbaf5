"""`gluon.contrib.data.vision`. The helpers' results are those of MXNet 2.0."""

import numpy as np
import pytest
from autodiff.gluon.contrib.data.vision.transforms.bbox import utils

import autodiff as mx
from autodiff.gluon.contrib.data import vision
from tests.support import assert_close, both_dialects, refuses

BOXES = np.array([[1.0, 2, 5, 6, 9], [6, 1, 9, 3, 8]])
BOXES.flags.writeable = False


@pytest.mark.parametrize(
    ("function", "arguments", "expected"),
    [
        (utils.bbox_crop, (BOXES, (2, 0, 5, 5)), [[0, 2, 3, 5, 9], [4, 1, 5, 3, 8]]),
        (utils.bbox_crop, (BOXES, (2, 0, 5, 5), False), [[0, 2, 3, 5, 9]]),
        (utils.bbox_crop, (BOXES, (None, None, 5, None)), BOXES[:1]),
        (utils.bbox_flip, (BOXES, (10, 8), True, True), [[5, 2, 9, 6, 9], [1, 5, 4, 7, 8]]),
        (utils.bbox_resize, (BOXES, (10, 8), (5, 16)), [[0.5, 4, 2.5, 12, 9], [3, 2, 4.5, 6, 8]]),
        (utils.bbox_translate, (BOXES, 1, 2), [[2, 4, 6, 8, 9], [7, 3, 10, 5, 8]]),
        (utils.bbox_iou, (BOXES, BOXES + 1), [[9 / 23, 0], [0, 0.2]]),
        (utils.bbox_iou, (BOXES, BOXES + 1, 1), [[8 / 17, 0], [0, 1 / 3]]),
        (utils.bbox_xywh_to_xyxy, ((1, 2, 3, 4),), (1, 2, 3, 5)),
        (utils.bbox_xyxy_to_xywh, (BOXES[:, :4],), [[1, 2, 5, 5], [6, 1, 4, 3]]),
        (utils.bbox_clip_xyxy, ((-1, 2, 30, 4), 10, 8), (0, 2, 9, 4)),
    ],
)
def test_helpers(function, arguments, expected):
    assert_close(function(*arguments), expected)


@pytest.fixture
def records(tmp_path):
    pytest.importorskip("PIL")
    picture = np.zeros((40, 60, 3), "uint8")
    picture[8:24, 12:42] = 255
    writer = mx.recordio.MXIndexedRecordIO(tmp_path / "set.idx", tmp_path / "set.rec", "w")
    for index in range(12):
        label = [2, 5, 1, 0.2, 0.2, 0.7, 0.6] + [3, 0.2, 0.2, 0.7, 0.6] * (index == 0)
        writer.write_idx(index, mx.recordio.pack_img((0, label, index, 0), picture, 1, ".png"))
    writer.close()
    return tmp_path / "set.rec"


def test_boxes_follow_their_objects_through_the_loader(records):
    options = {"rand_crop": 1, "rand_pad": 0.5, "rand_mirror": True, "pad_val": 0, "area_range": (0.5, 1.5)}
    ((images, boxes),) = vision.ImageBboxDataLoader(12, (3, 50, 40), records, **options)
    assert (images.shape, boxes[0, :, 4].tolist(), boxes[1, 1].tolist()) == ((12, 3, 50, 40), [1, 3], [-1] * 5)
    for image, box in zip(images.asnumpy(), boxes[:, 0].asnumpy(), strict=True):
        rows, columns = np.nonzero(image[0] > 0.5)
        np.testing.assert_allclose(box[:4], [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], atol=1)
    assert len({box.tobytes() for box in boxes.asnumpy()}) > 8


def test_image_loader_takes_a_part_and_normalises_on_the_scale_of_its_tensors(records):
    ((images, _),) = vision.ImageDataLoader(8, (3, 2, 4), records, part_index=1, num_parts=2, mean=True, std=True)
    white = (1 - np.array([0.485, 0.456, 0.406])) / [0.229, 0.224, 0.225]
    assert_close(images, np.broadcast_to(white[:, None, None], (6, 3, 2, 4)))
    with refuses(ValueError, "leave out .'resize'"):
        vision.ImageDataLoader(8, (3, 2, 4), records, aug_list=[], resize=4)


@both_dialects
def test_fixed_crop(F):
    image, boxes = vision.ImageBboxCrop((2, 0, 5, 5))(F.ones((8, 10, 3)), F.array(BOXES))
    assert (image.shape, boxes.tolist(), type(boxes)) == ((5, 5, 3), [[0, 2, 3, 5, 9]], type(image))
