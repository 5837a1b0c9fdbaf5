import autodiff as mx
from autodiff.cli import main
from tests.support.model_files import unpack


def test_inspect_summarises_either_kind_of_file(tmp_path, capsys):
    assert main(["inspect", str(unpack(1, tmp_path) / "mlp-symbol.json")]) == 0
    words = " ".join(capsys.readouterr().out.split())
    assert "MXNet 1.9.1: 4 operator calls, 9 variables" in words and "FullyConnected 2" in words
    mx.nd.save(tmp_path / "arrays", {"w\x1b[2J": mx.nd.ones((2, 3)), "b": mx.nd.ones(2, dtype="int8")})
    assert main(["inspect", str(tmp_path / "arrays")]) == 0
    words = " ".join(capsys.readouterr().out.split())
    assert r"2 arrays, 8 elements, 26 bytes Arrays: w\x1b[2J float32 (2, 3) b int8 (2,)" in words


def test_inspect_explains_a_bad_file(tmp_path, capsys):
    (tmp_path / "empty").touch()
    assert main(["inspect", str(tmp_path / "empty")]) == main(["inspect", str(tmp_path / "absent")]) == 1
    errors = capsys.readouterr().err
    assert "but it is empty" in errors and "absent" in errors
