import numpy as np

from tests.operators.record import Call
from tests.operators.recorded import RecordedByMXNet
from tests.support import positive, values


def boxes(*shape, seed=0):
    """Corners from 0 to 1, of boxes that overlap often."""
    low = positive(*shape, 2, seed=seed) / 4
    return np.concatenate([low, low + positive(*shape, 2, seed=seed + 1) / 3], -1)


def whole(*shape, below):
    return (np.argsort(values(*shape), None).reshape(shape) % below).astype("float32")


IMAGES = values(2, 4, 5, 6)
# Integers, so that finite differences leave them alone.
ROIS = np.array([[1, 0, 0, 11, 9], [0, 3, 1, 8, 6], [0, 5, 5, 6, 6], [1, -7, 7, 3, 19]])
BAD_ROIS = [
    (Call(IMAGES, ROIS + 1, (2, 2), 1), "image index below 2"),
    (Call(IMAGES, ROIS * [1, 1, 1, 1, 10**9], (2, 2), 1), "corners within"),
    (Call(IMAGES, ROIS[:, 1:], (2, 2), 1), "5 numbers"),
    (Call(IMAGES, ROIS, (0, 2), 1), "pooled_size must hold"),
]


RecordedByMXNet("nd.ROIPooling", [Call(IMAGES, ROIS, (2, 3), 0.5)], bad=BAD_ROIS)
RecordedByMXNet(
    "nd.contrib.ROIAlign",
    [
        Call(IMAGES, ROIS, (2, 3), 0.5),
        Call(IMAGES, ROIS, (2, 2), 0.5, sample_ratio=2, aligned=True),
        Call(IMAGES, ROIS, (2, 1), 0.5, position_sensitive=True),
    ],
    bad=[*BAD_ROIS, (Call(IMAGES, ROIS, (3, 1), 1, position_sensitive=True), "shared among 3 bins")],
)
RecordedByMXNet(
    "nd.contrib.box_iou",
    [Call(boxes(2, 3), boxes(4)), Call(boxes(3), boxes(4) * np.float32([2, 2, 1, 1]), format="center")],
    bad=[(Call(boxes(3), values(3, 5)), "4 numbers")],
    derivatives=0,
)
DETECTIONS = np.concatenate([whole(2, 12, 1, below=3) - 1, positive(2, 12, 1, seed=4), boxes(2, 12)], -1)
RecordedByMXNet(
    "nd.contrib.box_nms",
    [
        Call(DETECTIONS, overlap_thresh=0.3, valid_thresh=0.4, topk=8, out_format="center"),
        Call(DETECTIONS[0], overlap_thresh=0.2, id_index=0),
        Call(DETECTIONS, id_index=0, background_id=0, force_suppress=True, in_format="center"),
    ],
    bad=[(Call(DETECTIONS, coord_start=3), "no rows with a box at 3")],
    derivatives=0,  # a nudge makes equal classes unequal
)
RecordedByMXNet(
    "nd.contrib.bipartite_matching",
    [Call(values(2, 4, 3), threshold=0.6), Call(values(3, 4), is_ascend=True, threshold=0.3)],
    derivatives=0,
)
ENCODED = (whole(2, 5, below=3) - 1, whole(2, 5, below=3), boxes(2, 5), boxes(2, 3), values(4), positive(4))
RecordedByMXNet(
    "nd.contrib.box_encode",
    [Call(*ENCODED)],
    bad=[(Call(ENCODED[0], ENCODED[1] + 3, *ENCODED[2:]), "out of range")],
    derivatives=0,
)
RecordedByMXNet(
    "nd.contrib.box_decode",
    [Call(values(2, 5, 4), boxes(1, 5)), Call(values(2, 5, 4), boxes(1, 5), 0.1, 0.2, 0.5, 0.9, 0.4, "corner")],
    bad=[(Call(values(2, 5, 4), boxes(1, 4)), r"shape \(1, 5, 4\)")],
    derivatives=0,
)
RecordedByMXNet(
    "nd.contrib.MultiBoxPrior",
    [
        Call(values(1, 1, 2, 3), sizes=(0.7, 0.2), ratios=(2, 1, 0.5)),
        Call(values(1, 1, 2, 3), clip=True, steps=(0.3, 0.2), offsets=(0.1, 0.6)),
    ],
    bad=[(Call(IMAGES, ratios=(0,)), "positive ratios")],
    derivatives=0,
)
ANCHORS, OBJECTS = boxes(1, 16), np.concatenate([whole(3, 3, 1, below=2), boxes(3, 3)], -1)
OBJECTS[1, 1:] = OBJECTS[2] = -1
RecordedByMXNet(
    "nd.contrib.MultiBoxTarget",
    [
        Call(ANCHORS, OBJECTS, values(3, 3, 16)),
        Call(ANCHORS, OBJECTS, values(3, 3, 16), 0.6, -3, negative_mining_ratio=1.5, negative_mining_thresh=0.4),
    ],
    bad=[(Call(ANCHORS, OBJECTS, values(3, 3, 15)), "cls_pred has shape")],
    derivatives=0,
)
PREDICTIONS = (positive(2, 3, 16) / 2, values(2, 64), ANCHORS)
RecordedByMXNet(
    "nd.contrib.MultiBoxDetection",
    [Call(*PREDICTIONS, threshold=0.4, nms_threshold=0.3), Call(*PREDICTIONS, clip=False, force_suppress=True)],
    bad=[(Call(*PREDICTIONS, background_id=3), "background_id 3"), (Call(*PREDICTIONS, variances=(1,)), "4 numbers")],
    derivatives=0,
)
RecordedByMXNet(
    "nd.contrib.PSROIPooling",
    [Call(IMAGES, ROIS, 0.5, 1, 2), Call(IMAGES, ROIS, 0.4, 1, 3, group_size=2), Call(IMAGES, ROIS, 1, 4, 2, 1)],
    bad=[(Call(IMAGES, ROIS, 1, 2, 2), "4 channels do not fit"), (Call(IMAGES, ROIS + 1, 1, 1, 2), "image index")],
)
TURNED = np.array([[1, 5, 4, 9, 5, 30], [0, 3, 6, 4, 7, -110], [0, 11, 1, 1, 1, 0], [1, 30, 3, 4, 4, 45]])
RecordedByMXNet(
    "nd.contrib.RROIAlign",
    [Call(IMAGES, TURNED, (2, 3), 0.5), Call(IMAGES, TURNED, (2, 1), 0.5, sampling_ratio=3)],
    bad=[
        (Call(IMAGES, ROIS, (2, 2), 1), "6 numbers"),
        (Call(IMAGES, TURNED + 1, (2, 2), 1), "image index below 2"),
        (Call(IMAGES, TURNED, (2, 2), 1, 10**6), "samples, past"),
    ],
)
ANCHORING = {"scales": (1, 2.5), "ratios": (0.5, 2), "feature_stride": 8, "rpn_min_size": 4}
for name, batch in (("Proposal", 1), ("MultiProposal", 2)):
    maps = (positive(batch, 8, 3, 4), values(batch, 16, 3, 4) / 2, np.float32([[24, 32, 1], [26, 35, 1.5]])[:batch])
    RecordedByMXNet(
        f"nd.contrib.{name}",
        [
            Call(*maps, 30, 6, 0.4, output_score=True, **ANCHORING),
            Call(*maps, 5, 8, iou_loss=True, **ANCHORING),
        ],
        bad=[(Call(*maps), "cls_prob has shape"), (Call(*maps, scales=(0,)), "must be positive")],
        derivatives=0,
    )

TAPS = {"kernel": (2, 3), "stride": (2, 1), "pad": (1, 0), "dilate": (1, 2), "num_group": 2, "num_deformable_group": 2}
# Between pixels, so that finite differences cross no kink. Some land outside the image.
OFFSETS = (whole(1, 24, 3, 2, below=5) - 1.5 + values(1, 24, 3, 2) / 8).astype("float32")
FILTERS = values(2, 2, 2, 3)
RecordedByMXNet(
    "nd.contrib.DeformableConvolution",
    [Call(IMAGES[:1], OFFSETS, FILTERS, values(2), num_filter=2, **TAPS)],
    bad=[
        (Call(IMAGES, OFFSETS, FILTERS, no_bias=True, num_filter=2, **TAPS), r"offset has shape .* needs \(2, 24"),
        (Call(IMAGES, OFFSETS, FILTERS, no_bias=True, num_filter=2, kernel=(2,)), "2 sizes"),
    ],
)
RecordedByMXNet(
    "nd.contrib.ModulatedDeformableConvolution",
    [Call(IMAGES[:1], OFFSETS, positive(1, 12, 3, 2), FILTERS, no_bias=True, num_filter=2, **TAPS)],
    bad=[(Call(IMAGES[:1], OFFSETS, OFFSETS, FILTERS, no_bias=True, num_filter=2, **TAPS), "mask has shape")],
)
BINS = {"spatial_scale": 0.5, "pooled_size": 3, "sample_per_part": 2}
RecordedByMXNet(
    "nd.contrib.DeformablePSROIPooling",
    [
        Call(IMAGES, ROIS, values(4, 4, 2, 2), output_dim=4, group_size=1, part_size=2, trans_std=0.1, **BINS),
        Call(IMAGES, ROIS, output_dim=1, group_size=2, no_trans=True, **BINS),
    ],
    bad=[
        (Call(IMAGES, ROIS + 1, output_dim=1, group_size=2, no_trans=True, **BINS), "index 2 is out of range"),
        (Call(IMAGES, ROIS, values(4, 2, 2, 2), output_dim=1, group_size=2, **BINS), "trans has shape"),
    ],
)
