import colorsys
import io

import numpy as np
import pytest

import autodiff as mx
from autodiff.gluon.data import vision
from autodiff.gluon.data.vision import transforms
from tests.data import scenarios
from tests.data.scenarios import PIXELS, png, write_images
from tests.support import assert_close
from tests.support.scenarios import matches_mxnet

Image = pytest.importorskip("PIL.Image")
test_matches_mxnet = matches_mxnet(scenarios, "data", 1e-5)
LUMA = np.array([0.299, 0.587, 0.114])


def encoded(picture, kind="PNG", **options):
    stream = io.BytesIO()
    picture.save(stream, kind, **options)
    return stream.getvalue()


def oriented(code):
    exif = Image.Exif()
    exif[0x0112] = code
    return exif


def test_variants_of_a_file_read_alike():
    grey = PIXELS[..., 0]
    variants = [
        encoded(Image.fromarray(grey)),
        encoded(Image.fromarray(grey), "BMP"),
        encoded(Image.fromarray(grey).convert("P")),
        encoded(Image.fromarray(grey).convert("RGBA")),
        encoded(Image.fromarray(grey.astype("uint16") * 257)),
        encoded(Image.fromarray(grey.astype("uint16") * 257), "TIFF"),
        encoded(Image.fromarray(grey), exif=b"Exif\0\0damaged"),
        *[encoded(Image.fromarray(grey), exif=oriented(code)) for code in range(1, 9)],
        *[encoded(Image.fromarray(grey), "TIFF", exif=oriented(code)) for code in range(5, 9)],
    ]
    for content in variants:
        np.testing.assert_array_equal(mx.image.imdecode(content).asnumpy(), np.dstack([grey] * 3), strict=True)
        np.testing.assert_array_equal(mx.image.imdecode(content, 0).asnumpy(), grey[..., None])


def test_exif_turns_an_image_only_for_the_readers_that_mxnet_leaves_to_opencv(tmp_path):
    content = encoded(Image.fromarray(np.arange(64, dtype="uint8").reshape(8, 8) * 4), "JPEG", exif=oriented(6))
    stored, record = np.array(Image.open(io.BytesIO(content))), mx.recordio.pack((0, 1, 0, 0), content)
    with mx.recordio.MXRecordIO(tmp_path / "a.rec", "w") as writer:
        writer.write(record)
    options = {"path_imgrec": tmp_path / "a.rec", "data_shape": (1, 8, 8), "batch_size": 1}
    assert_close(vision.ImageRecordDataset(tmp_path / "a.rec", 0)[0][0][:, :, 0], stored)
    assert_close(next(mx.image.ImageIter(**options)).data[0][0, 0], stored)
    assert_close(next(mx.io.ImageRecordIter(**options)).data[0][0, 0], np.rot90(stored, -1))
    np.testing.assert_array_equal(mx.recordio.unpack_img(record)[1], stored)
    np.testing.assert_array_equal(mx.recordio.unpack_img(record, 0)[1], np.rot90(stored, -1))


@pytest.mark.parametrize("options", [{}, {"restart_marker_blocks": 1}], ids=["plain", "restarts"])
def test_a_jpeg_may_lack_its_end_marker_but_no_pixels(options):
    noise = np.random.default_rng(0).integers(0, 256, (32, 32, 3), "uint8")
    content = encoded(Image.fromarray(noise), "JPEG", **options)
    for length in (-1, -2):
        np.testing.assert_array_equal(mx.image.imdecode(content[:length]).asnumpy(), Image.open(io.BytesIO(content)))
    for length in range(len(content) - 400, len(content) - 10):
        with pytest.raises(mx.MXNetError, match="truncated"):
            mx.image.imdecode(content[:length])


@pytest.mark.parametrize("dtype", ["int32", "float32"])
def test_pixels_with_no_set_range_are_refused(dtype):
    with pytest.raises(mx.MXNetError, match="8 or 16"):
        mx.image.imdecode(encoded(Image.fromarray(PIXELS[..., 0].astype(dtype)), "TIFF"))


def test_loose_arguments_that_mxnet_takes():
    picture = mx.image.imdecode(encoded(Image.fromarray(PIXELS)), flag=3)
    assert_close(picture, PIXELS)
    assert_close(mx.image.fixed_crop(picture, 1, 2, 999, 999), PIXELS[2:, 1:])
    assert_close(transforms.RandomFlipLeftRight(p=2)(picture), PIXELS[:, ::-1])
    assert mx.image.random_size_crop(picture, (2, 3), 0.5, (1.3, 0.75))[0].shape == (3, 2, 3)


def test_a_list_that_a_spreadsheet_quoted(tmp_path):
    (tmp_path / "a.lst").write_bytes(b'0\t1\t"a, ""b"".jpg"\r\n"1.0"\t"2"\t"c" d.jpg\r\n')
    found = [(name, label.tolist()) for name, label in vision.ImageListDataset(tmp_path, "a.lst").items]
    assert found == [(str(tmp_path / 'a, "b".jpg'), [1]), (str(tmp_path / '"c" d.jpg'), [2])]


def test_records_with_one_key_all_arrive_and_take_labels_from_a_list_without_paths(tmp_path):
    with mx.recordio.MXIndexedRecordIO(tmp_path / "a.idx", tmp_path / "a.rec", "w") as writer:
        for number in range(2):
            writer.write_idx(0, mx.recordio.pack_img((0, 0, number, 0), PIXELS))
    (tmp_path / "a.lst").write_text("0 7\n1\t8\tb c.jpg\n")
    paths = {
        f"path_img{kind}": tmp_path / f"a.{end}" for kind, end in [("rec", "rec"), ("idx", "idx"), ("list", "lst")]
    }
    assert next(mx.io.ImageRecordIter(data_shape=(3, 2, 2), batch_size=2, **paths)).label[0].tolist() == [7, 8]


def test_packed_images_are_bgr():
    record = mx.recordio.pack_img((0, 1, 0, 0), PIXELS, img_fmt=".png")
    np.testing.assert_array_equal(mx.recordio.unpack_img(record)[1], PIXELS)
    np.testing.assert_array_equal(Image.open(io.BytesIO(mx.recordio.unpack(record)[1])), PIXELS[..., ::-1])
    assert mx.recordio.unpack_img(mx.recordio.pack_img((0, 1, 0, 0), np.full((8, 8), 90)))[1].tolist() == [[90] * 8] * 8


def test_folders_lists_and_records_as_datasets(tmp_path):
    for name, shift in [("b/1.PNG", 1), ("a/0.png", 0), ("a/._0.png", 9), ("a/notes.txt", 9), (".cache/0.png", 9)]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(png(PIXELS + shift))
    with pytest.warns(UserWarning, match=r"notes\.txt"):
        folders = vision.ImageFolderDataset(tmp_path)
    assert folders.synsets == ["a", "b"]
    (tmp_path / "all.lst").write_bytes(b"0\t0\ta/0.png\r\n5\t1.0\tb/1.PNG\r\n")
    lists = [vision.ImageListDataset(tmp_path, rows) for rows in ("all.lst", [[0, "a/0.png"], [[1], "b/1.PNG"]])]
    for dataset in (folders, *lists, vision.ImageRecordDataset(write_images(mx, tmp_path, 2))):
        assert [float(label) for _, label in dataset] == [0, 1]
        np.testing.assert_array_equal(dataset[1][0].asnumpy(), PIXELS + 1)
    (batch,) = mx.image.ImageIter(3, (3, 7, 10), path_imglist=tmp_path / "all.lst", path_root=tmp_path)
    assert (batch.label[0].tolist(), batch.pad) == ([0, 1, 0], 1)


def test_a_list_that_repeats_an_index_is_refused(tmp_path):
    (tmp_path / "joined.lst").write_text("0\t0\ta.png\n1\t0\tb.png\n0\t1\tc.png\n")
    with pytest.raises(mx.MXNetError, match="line 3: the index 0 is taken"):
        vision.ImageListDataset(tmp_path, "joined.lst")


def labels_of_epochs(iterator):
    return [[[*batch.label[0].tolist(), batch.pad] for batch in iterator] + [iterator.reset()][:0] for _ in range(2)]


def test_last_batches_and_parts(tmp_path):
    common = {"path_imgrec": write_images(mx, tmp_path, 3), "data_shape": (1, 2, 2), "batch_size": 2}
    assert labels_of_epochs(mx.io.ImageRecordIter(**common, round_batch=False)) == [[[0, 1, 0], [2, 0, 1]]] * 2
    assert labels_of_epochs(mx.io.ImageRecordIter(**common, num_parts=2, part_index=1)) == [[[1, 2, 0]]] * 2
    rolling = mx.image.ImageIter(**common, last_batch_handle="roll_over")
    assert labels_of_epochs(rolling) == [[[0, 1, 0]], [[2, 0, 0], [1, 2, 0]]]


def test_record_iterator_follows_its_seeds(tmp_path):
    common = {"path_imgrec": write_images(mx, tmp_path), "data_shape": (3, 4, 4), "batch_size": 5, "shuffle": True}
    common |= {"rand_crop": True, "rand_mirror": True, "pad": 1, "brightness": 0.5, "pca_noise": 0.1, "dtype": "uint8"}
    first, same, other = (next(mx.io.ImageRecordIter(**common, seed=seed, seed_aug=seed)) for seed in (1, 1, 2))
    assert first.data[0].tolist() == same.data[0].tolist() != other.data[0].tolist()
    assert first.label[0].tolist() == (first.index - 10).tolist() != other.label[0].tolist()
    assert (sorted(first.index), first.data[0].dtype) == ([10, 11, 12, 13, 14], np.uint8)


def test_random_crops_reach_every_place_and_report_it():
    picture, places = mx.nd.array(PIXELS), set()
    for _ in range(60):
        part, (x, y, width, height) = mx.image.random_crop(picture, (8, 6))
        assert_close(part, PIXELS[y : y + height, x : x + width])
        places.add((x, y))
    assert places == {(x, y) for x in range(3) for y in range(2)}
    part, (_, _, width, height) = mx.image.random_size_crop(picture, (2, 3), (0.26, 0.26), (2, 2))
    assert (part.shape, width, height) == ((3, 2, 3), 6, 3)


@pytest.mark.parametrize(
    ("jitters", "neutral"),
    [
        ((mx.image.BrightnessJitterAug, transforms.RandomBrightness), 0),
        ((mx.image.ContrastJitterAug, transforms.RandomContrast), (PIXELS @ LUMA).mean()),
        ((mx.image.SaturationJitterAug, transforms.RandomSaturation), (PIXELS @ LUMA)[..., None]),
    ],
)
def test_a_jitter_scales_distances_from_something_neutral(jitters, neutral):
    for jitter in jitters:
        before, after = PIXELS - neutral, jitter(0.4)(mx.nd.array(PIXELS)).asnumpy() - neutral
        factor = np.vdot(after, before) / np.vdot(before * 1.0, before)
        assert 1e-3 < abs(factor - 1) <= 0.4
        assert_close(after, before * factor, 1e-5)


def test_hue_and_lighting():
    picture = mx.nd.array(PIXELS)
    turned = mx.image.HueJitterAug(0.5)(picture).asnumpy()
    assert_close(turned @ LUMA, PIXELS @ LUMA, 1e-5)
    assert abs(turned - PIXELS).max() > 1
    before, after = (colorsys.rgb_to_hsv(*x[0, 0].tolist()) for x in (picture, transforms.RandomHue(0.1)(picture)))
    assert 0 < abs(after[0] - before[0]) <= 0.1
    for lighting in (mx.image.LightingAug(0.1), transforms.RandomLighting(0.1)):
        shift = lighting(picture).asnumpy() - PIXELS
        assert shift.std((0, 1)).max() < 1e-3 < abs(shift).max()


@pytest.mark.parametrize("array", [mx.nd.array, mx.np.array])
def test_chances(array):
    picture = array(PIXELS, dtype="float32")
    changes = [
        (transforms.RandomFlipLeftRight, PIXELS[:, ::-1]),
        (transforms.RandomFlipTopBottom, PIXELS[::-1]),
        (transforms.RandomGray, np.dstack([PIXELS @ LUMA] * 3)),
        (lambda p: transforms.RandomApply([transforms.Normalize(1)], p), PIXELS - 1.0),
        (lambda p: transforms.HybridRandomApply(transforms.Normalize(1), p), PIXELS - 1.0),
        (lambda p: transforms.RandomRotation((180, 180), rotate_with_proba=p), PIXELS[:, ::-1, ::-1]),
    ]
    for make, changed in changes:
        for chance, expected in ((0, PIXELS), (1, changed)):
            result, label = make(chance)(picture, "label")
            assert (type(result), label) == (type(picture), "label")
            assert_close(result, expected)


def test_a_compiled_pipeline_draws_what_the_eager_one_does():
    steps = [transforms.CenterCrop(6), transforms.RandomResizedCrop(4), transforms.Cast(), transforms.RandomGray()]
    pipeline, results = transforms.HybridCompose([*steps, transforms.RandomColorJitter(0.2), transforms.ToTensor()]), []
    for compiled in (False, True):
        pipeline.hybridize(compiled, strict=True)
        mx.random.seed(5)
        results.append([pipeline(mx.nd.array(PIXELS)).asnumpy() for _ in range(3)])
    assert_close(results[1], results[0], 1e-4)
    assert results[0][0].shape == (3, 4, 4) and not np.allclose(*results[0][:2])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: mx.image.imdecode(b"text"), "none of JPEG"),
        (lambda x: mx.image.imdecode(png(PIXELS)[:80]), "truncated"),
        (lambda x: mx.image.imdecode("a.jpg"), "imread"),
        (lambda x: mx.image.fixed_crop(x, 10, 0, 2, 2), "10 by 7"),
        (lambda x: mx.image.imresize(x, 2, 2, 7), "interp"),
        (lambda x: mx.image.imresize(PIXELS, 2, 2), r"nd\.array"),
        (lambda x: mx.image.imrotate(x.astype("uint8"), 3), "float32"),
        (lambda x: mx.io.ImageRecordIter(path_imgrec="", data_shape=(3, 2, 2), batch_size=1, mean_a=9), "mean_a"),
        (lambda x: mx.image.ImageIter(2, (3, 2, 2)), "0 images"),
    ],
)
def test_bad_calls(call, message):
    with pytest.raises(mx.MXNetError, match=message):
        call(mx.nd.array(PIXELS))


def test_imresize_takes_the_exact_bilinear_filter():
    row = mx.nd.array([[[0], [4]]])
    assert mx.image.imresize(row, 4, 1, interp=5).reshape(-1).tolist() == [0, 1, 3, 4]
