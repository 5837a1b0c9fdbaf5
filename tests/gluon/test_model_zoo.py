import functools
import hashlib
from pathlib import Path

import numpy as np
import pytest

import autodiff as mx
from autodiff import nd
from autodiff.gluon.downloads import DownloadError
from autodiff.gluon.model_zoo import hub, model_store, vision
from tests.support import assert_close, refuses


def test_every_model_with_published_weights_can_be_named():
    with refuses(ValueError, "no model 'lenet'") as caught:
        vision.get_model("lenet")
    assert str(caught.value).endswith(f"{', '.join(sorted(model_store._model_sha1))}.")


def test_families_take_their_size_as_an_argument():
    assert [len(stage) for stage in vision.get_resnet(2, 34, classes=5).features[5:9]] == [3, 4, 6, 3]
    assert len(vision.get_vgg(16, batch_norm=True).collect_params(".*gamma")) == 13
    assert vision.get_mobilenet(1.5).features[0].weight.shape[0] == 48
    assert vision.get_mobilenet_v2(1.5).features[-4].weight.shape[0] == 1920


def test_pretrained_weights_come_from_a_checked_local_file(tmp_path, monkeypatch):
    with pytest.raises(mx.MXNetError, match=r"no pretrained weights.*squeezenet1\.1-33ba0f93\.params"):
        vision.squeezenet1_1(pretrained=True, root=tmp_path)
    net = vision.squeezenet1_1(classes=2)
    net.initialize()
    net.infer_shape(nd.zeros((1, 3, 224, 224)))
    path = tmp_path / "squeezenet1.1-33ba0f93.params"
    net.save_parameters(path)
    with pytest.raises(mx.MXNetError, match="checksum"):
        vision.squeezenet1_1(pretrained=True, root=tmp_path)

    checksum = hashlib.sha1(path.read_bytes()).hexdigest()
    monkeypatch.setitem(model_store._model_sha1, "squeezenet1.1", checksum)
    path.rename(tmp_path / f"squeezenet1.1-{checksum[:8]}.params")
    loaded = vision.get_model("squeezenet1.1", pretrained=True, ctx=mx.cpu(1), root=tmp_path, classes=2)
    assert_close(loaded.output[0].weight.data(mx.cpu(1)), net.output[0].weight.data())


def test_resnet18_from_the_hub_gives_pytorchs_logits(tmp_path, monkeypatch):
    monkeypatch.setenv("MXNET_HOME", str(tmp_path))
    try:
        net = vision.resnet18_v1(pretrained=True)
    except DownloadError as error:
        pytest.skip(str(error))
    with np.load(Path(__file__).parents[1] / "fixtures" / "resnet18_a1_in1k.npz") as recorded:
        net.hybridize(strict=True)
        assert_close(net(nd.array(recorded["images"], dtype="float32")), recorded["logits"])


@pytest.mark.parametrize("watched", "01")
def test_a_download_shows_a_bar_only_if_watched(watched, tmp_path, monkeypatch, capsys):
    def cut_short(*args, tqdm_class, **kwargs):
        tqdm_class(desc="Fetching 1 files", total=1).update()
        tqdm_class(total=4000, unit="B", initial=1000).update(1000)
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", cut_short)
    monkeypatch.setenv("MXNET_HOME", str(tmp_path))
    monkeypatch.setenv("AUTODIFF_PROGRESS", watched)
    monkeypatch.setattr(hub, "Progress", functools.partial(hub.Progress, delay=0))
    with pytest.raises(DownloadError):
        vision.resnet18_v1(pretrained=True)
    shown = capsys.readouterr().err
    assert ("2.00k/4.00k" in shown) == (watched == "1")
    assert "Fetching" not in shown


def test_the_hub_is_the_last_resort_and_its_absence_is_explained(tmp_path, monkeypatch):
    def offline(*args, **kwargs):
        raise ConnectionError("https://user:secret@hub.invalid") from OSError(113, "no route")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    monkeypatch.setenv("MXNET_HOME", str(tmp_path))
    with pytest.raises(mx.MXNetError, match=r"no pretrained weights.*timm/resnet18\.a1_in1k.*no route") as caught:
        vision.resnet18_v1(pretrained=True)
    assert "secret" not in str(caught.value)
    assert caught.value.__cause__ is caught.value.__context__ is None
    with pytest.raises(mx.MXNetError, match=r"no pretrained weights.*resnet18_v1-a0666292\.params"):
        vision.resnet18_v1(pretrained=True, root=tmp_path)
    (tmp_path / "models").mkdir()
    (tmp_path / "models" / "resnet18_v1-a0666292.params").touch()
    with pytest.raises(mx.MXNetError, match="checksum"):
        vision.resnet18_v1(pretrained=True)
