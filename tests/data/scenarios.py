"""Data pipelines that run alike on MXNet and here. tools/record_training.py stores MXNet's answers."""

import struct
import tempfile
import zlib
from functools import partial
from pathlib import Path

import numpy as np

MAGIC = struct.pack("<I", 0xCED7230A)
RECORDS = [b"", b"abcde", MAGIC, b"abcd" + MAGIC + b"x" + MAGIC + b"yyy" + MAGIC + b"z", b"a" + MAGIC]
PIXELS = np.random.RandomState(0).randint(0, 250, (7, 10, 3)).astype("uint8")


def png(pixels):
    """An RGB image as PNG, written without any imaging library."""
    height, width, _ = pixels.shape
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0),
        b"IDAT" + zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels)),
        b"IEND",
    ]
    framed = [struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks]
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def write_records(mx, folder, records):
    writer = mx.recordio.MXIndexedRecordIO(f"{folder}/a.idx", f"{folder}/a.rec", "w")
    for key, record in enumerate(records):
        writer.write_idx(key, record)
    writer.close()
    return f"{folder}/a.rec"


def write_images(mx, folder, count=5):
    records = [mx.recordio.pack((0, float(number), number + 10, 0), png(PIXELS + number)) for number in range(count)]
    return write_records(mx, folder, records)


def record_bytes(mx):
    packed = [mx.recordio.pack((0, label, 7, 8), b"xyz") for label in (1.5, [1.0, 2.0])]
    with tempfile.TemporaryDirectory() as folder:
        write_records(mx, folder, RECORDS + packed)
        return list(Path(folder, "a.rec").read_bytes() + Path(folder, "a.idx").read_bytes())


def epochs(make, mx):
    """For three epochs, each batch's padding, and the labels and pixels of its real samples."""
    seen = []
    with tempfile.TemporaryDirectory() as folder:
        iterator = make(mx, path_imgrec=write_images(mx, folder), data_shape=(3, 4, 6), batch_size=2)
        for _ in range(3):
            for batch in iterator:
                real = [array.asnumpy()[: 2 - batch.pad].ravel() for array in batch.label + batch.data]
                seen += [[batch.pad], *real]
            iterator.reset()
    return np.concatenate(seen)


def record_iter(**options):
    return partial(epochs, lambda mx, **common: mx.io.ImageRecordIter(verbose=False, **common, **options))


def image_iter(**options):
    def make(mx, **common):
        return mx.image.ImageIter(path_imgidx=common["path_imgrec"][:-3] + "idx", **common, **options)

    return partial(epochs, make)


def warped(**options):
    """A ramp, which every interpolation keeps, seen through a warp."""

    def scenario(mx):
        rows, columns = np.indices((40, 60))
        record = mx.recordio.pack((0, 0.0, 0, 0), png(np.dstack([columns * 4, rows * 6, rows * 0]).astype("uint8")))
        with tempfile.TemporaryDirectory() as folder:
            common = {"path_imgrec": write_records(mx, folder, [record]), "data_shape": (3, 10, 12), "batch_size": 1}
            return next(mx.io.ImageRecordIter(verbose=False, **common, **options)).data[0].asnumpy()

    scenario.tolerance = 0.006  # a byte may round either way
    return scenario


def with_mean_image(mx):
    with tempfile.TemporaryDirectory() as folder:
        mx.nd.save(f"{folder}/mean", {"mean_img": mx.nd.arange(72).reshape(3, 4, 6)})
        return record_iter(mean_img=f"{folder}/mean", mirror=True, std_r=2, scale=0.5)(mx)


def write_scenes(mx, folder):
    labels = [
        [2, 5, 0, 0.1, 0.1, 0.5, 0.5],
        [2, 5, 0, 0.1, 0.2, 0.5, 0.6, 1, 0.6, 0.6, 0.5, 0.9, 2, 0.2, 0.3, 0.9, 0.9],
        [4, 5, 9, 9, 3, 0.1, 0.2, 0.3, 0.4],
    ]
    return write_records(mx, folder, [mx.recordio.pack((0, x, 0, 0), png(PIXELS + len(x) // 4)) for x in labels])


def detections(mx):
    with tempfile.TemporaryDirectory() as folder:
        steps = [mx.image.DetHorizontalFlipAug(1), *mx.image.CreateDetAugmenter((3, 7, 10), mean=True, std=True)]
        iterator = mx.image.ImageDetIter(2, (3, 7, 10), write_scenes(mx, folder), aug_list=steps)
        parts = [[batch.pad, *x.asnumpy().ravel()] for batch in iterator for x in batch.label + batch.data]
        return np.concatenate([iterator.provide_label[0][1], *parts])


def batches(last_batch, mx):
    np.random.seed(3)
    data = mx.gluon.data.ArrayDataset(mx.nd.arange(7), np.arange(14).reshape(7, 2))
    loader = mx.gluon.data.DataLoader(data, 3, shuffle=True, last_batch=last_batch)
    seen = [[[len(loader)], *[part.asnumpy().ravel() for batch in loader for part in batch]] for _ in range(3)]
    return np.concatenate([part for epoch in seen for part in epoch])


def on_image(function, dtype="float32"):
    return lambda mx: function(mx, mx.nd.array(PIXELS, dtype=dtype)).asnumpy()


def transformed(name, *args, channels_first=False):
    def function(mx, x):
        return getattr(mx.gluon.data.vision.transforms, name)(*args)(x.transpose((2, 0, 1)) if channels_first else x)

    return on_image(function)


def listed(dataset):
    return [*[dataset[index] for index in range(len(dataset))], -1]


def selections(mx):
    data = mx.gluon.data.SimpleDataset(list(range(10)))
    parts = [data.shard(4, index) for index in range(4)] + [data.take(3), data.take(30), data.filter(lambda x: x % 3)]
    return [item for part in parts for item in listed(part)] + list(mx.gluon.contrib.data.IntervalSampler(10, 3))


def clipped(mx):
    arrays = [mx.nd.array(PIXELS[0]), mx.nd.array([3, 4])]
    return [mx.gluon.utils.clip_global_norm(arrays, 10), *arrays[1].asnumpy()]


def padded(mx):
    ragged = [np.arange(6.0).reshape(2, 3), np.ones((3, 1))]
    return mx.gluon.data.batchify.Pad(val=-1, round_to=None)(ragged).asnumpy()


V1 = {
    "record_bytes": record_bytes,
    "selections": selections,
    "clip_global_norm": clipped,
    "split_data": lambda mx: [len(x) for x in mx.gluon.utils.split_data(mx.nd.arange(11), 4, even_split=False)],
    **{f"batches_{handling}": partial(batches, handling) for handling in ("keep", "discard", "rollover")},
    "record_iter": record_iter(),
    "record_iter_options": record_iter(mirror=True, mean_r=9, mean_b=3, std_g=2, scale=0.5),
    "record_iter_mean_image": with_mean_image,
    "warp_rotate": warped(rotate=30, pad=3),
    "warp_scale": warped(min_random_scale=0.5, max_random_scale=0.5),
    "warp_aspect": warped(min_aspect_ratio=2, max_aspect_ratio=2, rotate=100, min_random_scale=2, max_random_scale=2),
    "warp_bounds": warped(max_img_size=31, rotate=180),
    "square_crop": warped(min_crop_size=20, max_crop_size=20),
    "detections": detections,
    "image_iter": image_iter(last_batch_handle="discard"),
    "image_iter_normalised": image_iter(mean=True, std=True, last_batch_handle="discard"),
    "imdecode": lambda mx: mx.image.imdecode(png(PIXELS)).asnumpy(),
    "imdecode_bgr": lambda mx: mx.image.imdecode(png(PIXELS), to_rgb=False).asnumpy(),
    "imresize": on_image(lambda mx, x: mx.image.imresize(x, 4, 3)),
    "resize_short": on_image(lambda mx, x: mx.image.resize_short(x, 5)),
    "center_crop": on_image(lambda mx, x: mx.image.center_crop(x, (3, 4))[0]),
    "center_crop_enlarged": on_image(lambda mx, x: mx.image.center_crop(x, (12, 6), 9)[0]),
    "fixed_crop": on_image(lambda mx, x: mx.image.fixed_crop(x, 1, 2, 6, 4, (3, 2), 3)),
    "gray": on_image(lambda mx, x: mx.image.RandomGrayAug(1)(x)),
    "border": on_image(lambda mx, x: mx.image.copyMakeBorder(x, 1, 2, 3, 0, values=(1, 2, 3))),
    **{f"border_{k}": on_image(lambda mx, x, k=k: mx.image.copyMakeBorder(x, 1, 2, 3, 2, k)) for k in range(1, 5)},
    "ToTensor": transformed("ToTensor"),
    "Normalize": transformed("Normalize", (1, 2, 3), 4, channels_first=True),
    "Resize": transformed("Resize", (4, 6)),
    "Resize_ratio": transformed("Resize", 5, True),
    "CenterCrop": transformed("CenterCrop", (3, 4)),
    "CenterCrop_enlarged": transformed("CenterCrop", 9),
    "CropResize": transformed("CropResize", 1, 2, 5, 4, (3, 6), 1),
    "Rotate": transformed("Rotate", 30, channels_first=True),
    "Rotate_in": transformed("Rotate", -50, True, channels_first=True),
    "Rotate_out": transformed("Rotate", 110, False, True, channels_first=True),
}
V2 = {
    "Pad": padded,
    "Append": lambda mx: mx.gluon.data.batchify.Append(batch_axis=1)([PIXELS[0], PIXELS[1]])[1].asnumpy(),
    "RandomCrop_padded": lambda mx: mx.gluon.data.vision.transforms.RandomCrop((12, 9), pad=1, pad_value=5)(
        mx.np.array(PIXELS)
    ).asnumpy(),
}
