import numpy as np

from tests.operators.record import Call, Record
from tests.operators.recorded import RecordedByMXNet
from tests.support import positive, values


def filled(given, rank, default):
    return np.array(given or [default] * rank)


def unfolding(space, kernel, stride, dilate, pad):
    """`[*position, *tap, pixel]` is 1 where that tap of that window reads that pixel."""
    rank, kernel, space = len(kernel), np.array(kernel), np.array(space)
    stride, dilate, pad = filled(stride, rank, 1), filled(dilate, rank, 1), filled(pad, rank, 0)
    counts = (space + 2 * pad - (kernel - 1) * dilate - 1) // stride + 1
    matrix = np.zeros((*counts, *kernel, *space))
    for at in np.ndindex(*counts, *kernel):
        pixel = at[:rank] * stride + at[rank:] * dilate - pad
        if np.all((pixel >= 0) & (pixel < space)):
            matrix[(*at, *pixel)] = 1
    return matrix.reshape(counts.prod(), kernel.prod(), space.prod()), counts


def in_any_layout(reference):
    def arranged(*arrays, layout="", **options):
        if not layout.endswith("C"):
            return reference(*arrays, **options)
        return np.moveaxis(reference(*[np.moveaxis(x, -1, min(1, x.ndim - 1)) for x in arrays], **options), 1, -1)

    return arranged


@in_any_layout
def convolution(x, w, bias=0, *, kernel, num_filter, stride=(), dilate=(), pad=(), num_group=1, no_bias=False):
    reads, counts = unfolding(x.shape[2:], kernel, stride, dilate, pad)
    x, w = (
        x.reshape(len(x), num_group, w.shape[1], reads.shape[2]),
        w.reshape(num_group, -1, w.shape[1], reads.shape[1]),
    )
    y = np.einsum("ngcp,otp,gfct->ngfo", x, reads, w).reshape(len(x), num_filter, len(reads))
    return (y + np.reshape(bias, (-1, 1))).reshape(len(x), num_filter, *counts)


@in_any_layout
def deconvolution(y, w, bias=0, *, kernel, num_filter, stride, dilate=(), pad=(), adj=(), num_group=1, **options):
    rank = len(kernel)
    whole = (np.array(y.shape[2:]) - 1) * stride + (np.array(kernel) - 1) * filled(dilate, rank, 1) + 1
    reads, _ = unfolding(whole, kernel, stride, dilate, ())
    y, w = y.reshape(len(y), num_group, -1, len(reads)), w.reshape(num_group, -1, w.shape[1], reads.shape[1])
    x = np.einsum("ngco,otp,gcft->ngfp", y, reads, w).reshape(len(y), num_filter, *whole)
    space = options.get("target_shape") or whole - 2 * filled(pad, rank, 0) + filled(adj, rank, 0)
    starts = (whole - space + 1) // 2 if "target_shape" in options else filled(pad, rank, 0)
    x = np.pad(x, [(0, 0)] * 2 + [(0, 3)] * rank)[(..., *map(slice, starts, starts + space))]
    return x + np.reshape(bias, (-1, *[1] * rank))


IMAGES = values(2, 4, 5, 6)
Record(
    "nd.Convolution",
    convolution,
    [
        Call(
            IMAGES,
            values(6, 2, 3, 2),
            values(6),
            kernel=(3, 2),
            num_filter=6,
            stride=(2, 1),
            dilate=(1, 2),
            pad=(1, 2),
            num_group=2,
        ),
        Call(values(2, 5, 3), values(4, 2, 3), values(4), kernel=(2,), num_filter=4, layout="NWC"),
        Call(values(1, 2, 3, 3, 4), values(2, 2, 2, 1, 3), kernel=(2, 1, 3), num_filter=2, no_bias=True),
        Call(values(0, 2, 3), values(4, 2, 2), values(4), kernel=(2,), num_filter=4),
    ],
    bad=[
        (Call(IMAGES, values(2, 4, 7, 7), values(2), kernel=(7, 7), num_filter=2), "does not fit an axis of size 5"),
        (Call(IMAGES, values(2, 4, 1, 1), values(2), kernel=(1, 1), num_filter=2, stride=(0, 1)), "stride must hold"),
        (Call(IMAGES, values(2, 4, 1, 1), values(2), kernel=(1, 1), num_filter=2, num_group=0), "0 group"),
        (Call(IMAGES, values(2, 4, 1), values(2), kernel=(1,), num_filter=2), "not a batch of 1-d images"),
        (Call(IMAGES, values(2, 4, 1, 1), values(2), kernel=(1, 1), num_filter=2, layout="NCW"), "layout NCW"),
    ],
)
Record(
    "nd.Deconvolution",
    deconvolution,
    [
        Call(
            values(2, 4, 3, 2),
            values(4, 3, 3, 2),
            values(6),
            kernel=(3, 2),
            num_filter=6,
            stride=(2, 3),
            dilate=(1, 2),
            pad=(1, 0),
            adj=(1, 2),
            num_group=2,
            no_bias=False,
        ),
        Call(
            values(1, 3, 3, 2),
            values(2, 3, 3, 1),
            kernel=(3, 3),
            num_filter=1,
            stride=(2, 1),
            target_shape=(4, 4),
            layout="NHWC",
        ),
    ],
    bad=[
        (Call(values(1, 1, 3), values(1, 1, 2), kernel=2, num_filter=1, adj=1), "output padding below the stride"),
        (Call(values(1, 1, 3), values(1, 1, 2), kernel=2, num_filter=1, target_shape=9), r"at most \(4,\)"),
        (Call(values(1, 1, 3), values(1, 1, 2), values(1), kernel=2, num_filter=1), "no_bias=False"),
    ],
)
PATCHES = {"kernel": (3, 2), "stride": (2, 1), "dilate": (1, 2), "pad": (1, 0)}
READS = unfolding((5, 6), **PATCHES)[0]
Record(
    "nd.im2col",
    lambda x, **_: np.einsum("ncp,otp->ncto", x.reshape(2, 4, 30), READS).reshape(2, 24, 12),
    [Call(IMAGES, **PATCHES)],
)
Record(
    "nd.col2im",
    lambda x, size, **_: np.einsum("ncto,otp->ncp", x.reshape(2, 2, 6, 12), READS).reshape(2, 2, *size),
    [Call(values(2, 12, 12), (5, 6), **PATCHES)],
    bad=[(Call(values(2, 12, 11), (5, 6), **PATCHES), r"channels \* 6, 12")],
)


@in_any_layout
def pooling(x, kernel=(), pool_type="max", stride=(), pad=(), global_pool=False, pooling_convention="valid", **options):
    rank, space = x.ndim - 2, np.array(x.shape[2:])
    kernel, stride, pad = space if global_pool else np.array(kernel), filled(stride, rank, 1), filled(pad, rank, 0)
    moves = (space + 2 * pad - kernel) / stride
    counts = {"valid": np.floor(moves) + 1, "full": np.ceil(moves) + 1, "same": np.ceil(space / stride)}
    y = np.zeros((*x.shape[:2], *counts[pooling_convention].astype(int)))
    for at in np.ndindex(y.shape[2:]):
        start = at * stride - pad
        window, axes = x[(..., *map(slice, np.maximum(start, 0), start + kernel))], tuple(range(2, x.ndim))
        power, counted = options.get("p_value", 1), (np.minimum(start + kernel, space + pad) - start).prod()
        counted = counted if options.get("count_include_pad", True) else np.prod(window.shape[2:])
        total = (window**power).sum(axes)
        total = total / counted if pool_type == "avg" else np.sign(total) * abs(total) ** (1 / power)
        y[(..., *at)] = window.max(axes) if pool_type == "max" else total
    return y


OVERHANG = {"kernel": (3, 3), "stride": (2, 2), "pad": (1, 1), "pooling_convention": "full"}
Record(
    "nd.Pooling",
    pooling,
    [
        Call(IMAGES, **OVERHANG),
        Call(IMAGES, pool_type="avg", **OVERHANG),
        Call(IMAGES, pool_type="avg", count_include_pad=False, **OVERHANG),
        Call(IMAGES, kernel=(2, 2), stride=(2, 2), pool_type="avg", layout="NHWC"),
        Call(values(1, 2, 3, 3, 3), kernel=(2, 3, 1), pool_type="sum"),
        Call(values(2, 2, 7), kernel=(3,), stride=(2,), pooling_convention="same"),
        *[Call(values(2, 2, 7), kernel=(3,), stride=(3,), pool_type="lp", p_value=power) for power in (2, 3)],
        *[Call(IMAGES, global_pool=True, pool_type=kind) for kind in ("max", "avg")],
        Call(values(0, 2, 4), kernel=(2,)),
    ],
    bad=[
        (Call(IMAGES), "not a batch of"),
        (Call(IMAGES, kernel=(6, 1)), "does not fit an axis of size 5"),
        (Call(IMAGES, kernel=(2, 2), stride=(1,)), "stride must hold 2"),
        (Call(IMAGES, kernel=(2, 2), pool_type="lp"), "p_value"),
        (Call(IMAGES, kernel=(2, 2), pad=(1, 1), pooling_convention="same"), "Leave pad out"),
    ],
)
RecordedByMXNet("nd.Pooling_v1", [Call(-positive(1, 2, 5, 6), pool_type=kind, **OVERHANG) for kind in ("max", "avg")])

WIDTHS = (0, 0, 0, 0, 2, 0, 1, 3)
Record(
    "nd.Pad",
    lambda x, mode, widths, *fill: np.pad(
        x, np.reshape(widths, (-1, 2)), mode, **{"constant_values": fill} if fill else {}
    ),
    [Call(IMAGES, "constant", WIDTHS, 1.5), Call(IMAGES, "edge", WIDTHS), Call(IMAGES, "reflect", WIDTHS)],
    bad=[(Call(IMAGES, "edge", (1, 1)), "Give 8 widths"), (Call(values(3), "reflect", (3, 0)), "too short")],
)
RecordedByMXNet(
    "nd.Crop",
    [Call(IMAGES, h_w=(2, 3), center_crop=True), Call(IMAGES, values(2, 1, 2, 2), offset=(3, 1))],
    bad=[(Call(IMAGES, h_w=(2, 3), offset=(4, 0)), "leaves images"), (Call(IMAGES), "h_w must hold")],
)
RecordedByMXNet(
    "nd.UpSampling",
    [
        Call(values(1, 2, 2, 4), values(1, 1, 1, 2), values(1, 1, 4, 8), scale=2, sample_type="nearest"),
        Call(values(1, 2, 2, 4), values(1, 2, 1, 2), scale=1, sample_type="nearest", multi_input_mode="sum"),
        Call(values(1, 2, 2, 3), values(2, 1, 5, 5), scale=3, sample_type="bilinear", num_filter=2),
    ],
    bad=[
        (Call(IMAGES, scale=0, sample_type="nearest"), "scale must be"),
        (Call(IMAGES, scale=2, sample_type="bilinear"), "weight is missing"),
        (Call(IMAGES, values(2, 4, 3, 3), scale=2, sample_type="nearest"), "whole multiple"),
    ],
)

SMALL = values(2, 2, 5, 6)
RecordedByMXNet(
    "nd.GridGenerator",
    [Call(values(2, 6), "affine", (3, 4)), Call(values(2, 2, 3, 4), "warp")],
    bad=[(Call(values(2, 5), "affine", (3, 4)), r"\(batch, 6\)"), (Call(values(2, 6), "affine"), "target_shape")],
)
RecordedByMXNet(
    "nd.BilinearSampler", [Call(SMALL, values(2, 2, 3, 4))], bad=[(Call(SMALL, values(1, 2, 3, 4)), "grid has")]
)
RecordedByMXNet(
    "nd.SpatialTransformer", [Call(SMALL, values(2, 6) / 2, (3, 4), transform_type="affine", sampler_type="bilinear")]
)
RecordedByMXNet(
    "nd.Correlation",
    [
        Call(SMALL, values(2, 2, 5, 6, seed=1), kernel_size=3, max_displacement=3, stride1=2, stride2=2, pad_size=3),
        Call(SMALL, values(2, 2, 5, 6, seed=1), is_multiply=False),
    ],
    bad=[(Call(SMALL, SMALL, kernel_size=2), "must be odd"), (Call(SMALL, IMAGES), "data2 has shape")],
)
RecordedByMXNet(
    "nd.contrib.BilinearResize2D",
    [
        Call(SMALL, height=7, width=4),
        Call(SMALL, scale_height=0.6, scale_width=1.5, align_corners=False),
        Call(SMALL, scale_height=1.5, scale_width=1.5, mode="odd_scale"),
        Call(SMALL, values(1, 1, 2, 6), mode="like"),
        *[Call(SMALL, mode=mode) for mode in ("to_even_down", "to_odd_up")],
    ],
    bad=[(Call(SMALL, height=0), "cannot resize"), (Call(SMALL, mode="like"), "like is missing")],
)
RecordedByMXNet(
    "nd.contrib.AdaptiveAvgPooling2D",
    [Call(SMALL), Call(SMALL, output_size=(3, 4)), Call(SMALL, output_size=7)],
    bad=[(Call(SMALL, output_size=0), "output_size must hold")],
)
