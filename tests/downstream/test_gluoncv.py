"""gluoncv2's model zoo against the real MXNet, and gluoncv's detectors."""

import importlib.util
import pathlib
import subprocess

import numpy as np
import pytest

import autodiff as mx
from tests.downstream import gluoncv2_models as models
from tests.support import assert_close

pytestmark = [pytest.mark.downstream, pytest.mark.usefixtures("mxnet")]

SIZE = 128


@pytest.fixture(scope="module")
def recorded(mxnet_python, tmp_path_factory, request):
    """A folder with MXNet's weights and outputs for the models that were selected."""
    folder = tmp_path_factory.mktemp("gluoncv2")
    selected = [item for item in request.session.items if item.path == request.path]
    names = [item.callspec.params["name"] for item in selected if "recorded" in item.fixturenames]
    packages = pathlib.Path(importlib.util.find_spec("gluoncv2").origin).parents[1]
    subprocess.run([mxnet_python, models.__file__, packages, folder, *names], check=True)
    return folder


def assert_all_close(outputs, expected):
    for output, wanted in zip(models.flattened(outputs), expected, strict=True):
        assert_close(output, wanted, 2e-4)


def assert_compiles_and_exports(net, inputs, expected, folder):
    net.hybridize(strict=True)
    assert_all_close(net(*inputs), expected)
    graph, weights = net.export(str(folder / "exported"))
    names = ["data"] if len(inputs) == 1 else [f"data{position}" for position in range(len(inputs))]
    assert_all_close(mx.gluon.SymbolBlock.imports(graph, names, weights)(*inputs), expected)


@pytest.mark.parametrize("name", models.NAMES)
def test_model_gives_mxnets_outputs(name, recorded, tmp_path):
    net = models.build(name)
    net.load_parameters(str(recorded / f"{name}.params"))
    inputs = [mx.nd.array(x) for x in models.inputs(name, net)]
    expected = list(np.load(recorded / f"{name}.npz").values())
    assert_all_close(net(*inputs), expected)
    assert_compiles_and_exports(net, inputs, expected, tmp_path)


@pytest.mark.quick
@pytest.mark.parametrize("name", models.NAMES[:3])
def test_model_compiles_and_exports(name, tmp_path):
    net = models.build(name)
    net.initialize(mx.init.MSRAPrelu("in"))
    inputs = [mx.nd.array(x) for x in models.inputs(name, net)]
    assert_compiles_and_exports(net, inputs, models.flattened(net(*inputs)), tmp_path)


def detector(name):
    from gluoncv import model_zoo

    net = model_zoo.get_model(name, pretrained_base=False)
    net.initialize()
    return net


def scene():
    """Noise with a bright box, and that box's corners and class."""
    pixels = np.random.default_rng(0).integers(0, 100, (SIZE, SIZE, 3))
    pixels[20:90, 30:100] += 150
    return mx.nd.array(pixels, dtype="uint8"), np.array([[30, 20, 100, 90, 0]], "float32")


def assert_training_lowers(loss_of, net):
    net.hybridize(strict=True)
    trainer, losses = mx.gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 1e-3}), []
    for _ in range(8):
        with mx.autograd.record():
            loss = loss_of()
        loss.backward()
        trainer.step(1)
        losses.append(loss.sum().asscalar())
    assert losses[-1] < 0.8 * losses[0]


SSD, YOLO = "ssd_300_mobilenet0.25_voc", "yolo3_mobilenet0.25_voc"


@pytest.mark.parametrize("model", [pytest.param(SSD, marks=pytest.mark.quick), YOLO])
def test_detector_compiles_and_exports(model, tmp_path):
    from gluoncv.data.transforms.presets.ssd import transform_test

    net, (image, _) = detector(model), transform_test(scene()[0], short=SIZE)
    # Without suppression: untrained scores are so close that rounding would decide their order.
    net.set_nms(nms_thresh=0, post_nms=-1)
    assert_compiles_and_exports(net, [image], net(image), tmp_path)
    net.set_nms(nms_thresh=0.45, post_nms=20)
    classes, scores, boxes = net(image)
    assert (classes.shape, scores.shape, boxes.shape) == ((1, 20, 1), (1, 20, 1), (1, 20, 4))
    assert scores[0, 0, 0] > 0 and (np.diff(scores.asnumpy().ravel()) <= 0).all()


def test_ssd_trains():
    from gluoncv.data.transforms.presets.ssd import SSDDefaultTrainTransform
    from gluoncv.loss import SSDMultiBoxLoss

    net = detector(SSD)
    with mx.autograd.train_mode():
        anchors = net(mx.nd.zeros((1, 3, SIZE, SIZE)))[2]
    np.random.seed(0)
    samples = mx.gluon.data.SimpleDataset([scene()] * 2).transform(SSDDefaultTrainTransform(SIZE, SIZE, anchors))
    ((images, *targets),) = mx.gluon.data.DataLoader(samples, 2)
    assert_training_lowers(lambda: SSDMultiBoxLoss()(*net(images)[:2], *targets)[0][0], net)


def test_yolo_trains_from_a_loader_with_its_own_workers():
    from gluoncv.data import RandomTransformDataLoader, batchify
    from gluoncv.data.transforms.presets.yolo import YOLO3DefaultTrainTransform

    net = detector(YOLO)
    np.random.seed(0)
    ((images, *targets, boxes),) = RandomTransformDataLoader(
        [YOLO3DefaultTrainTransform(SIZE, SIZE, net)],
        mx.gluon.data.SimpleDataset([scene()] * 2),
        batch_size=2,
        batchify_fn=batchify.Tuple(*[batchify.Stack()] * 6, batchify.Pad(pad_val=-1)),
        num_workers=1,
    )
    assert_training_lowers(lambda: sum(net(images, boxes, *targets)), net)
