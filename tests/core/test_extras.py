import sys

import pytest

import autodiff as mx

FEATURES = {
    "PIL.Image": ("image", lambda: mx.image.imdecode(b"\x89PNG")),
    "safetensors.numpy": ("safetensors", lambda: mx.nd.save("x.safetensors", {"x": mx.nd.ones(1)})),
    "huggingface_hub": ("pretrained", lambda: mx.gluon.model_zoo.vision.resnet18_v1(pretrained=True)),
    "onnx": ("onnx", lambda: mx.onnx.export(mx.gluon.nn.Flatten(), "x.onnx", mx.nd.ones((1, 2)))),
}


@pytest.mark.parametrize("module", FEATURES)
def test_a_missing_extra_names_its_install_command(module, monkeypatch, tmp_path):
    extra, use = FEATURES[module]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MXNET_HOME", str(tmp_path))
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(mx.MXNetError, match=rf'python -m pip install "\.\[{extra}\]"') as caught:
        use()
    assert isinstance(caught.value, ImportError) and not list(tmp_path.iterdir())
