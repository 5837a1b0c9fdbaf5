"""`model_zoo.text` against results that tools/record_text_models.py recorded from the `transformers` library."""

import functools
import json
import shutil
from pathlib import Path

import numpy
import pytest
from scipy import special

import autodiff as mx
from autodiff import autograd, gluon, np
from autodiff.gluon.downloads import DownloadError
from autodiff.gluon.model_zoo import text
from autodiff.gluon.model_zoo.text.generation import Sampler
from tests.support import assert_close, refuses

pytest.importorskip("safetensors")
pytestmark = pytest.mark.filterwarnings("ignore:.*without the head")
DECODERS = ["gpt2", "llama", "mistral", "qwen2"]


@functools.cache
def recorded(case):
    with numpy.load(Path(__file__).parents[1] / "fixtures" / "text_models.npz") as stored:
        return {key.removeprefix(f"{case}:"): stored[key] for key in stored if key.startswith(f"{case}:")}


def inputs(case):
    return np.array(recorded(case)["ids"]), np.array(recorded(case)["mask"])


@pytest.fixture
def folder(tmp_path):
    """A function that writes a family's tiny checkpoint, with some settings changed."""

    def write(family, **changes):
        for name, content in recorded(family).items():
            if name.startswith("files/"):
                content.tofile(tmp_path / name.removeprefix("files/"))
        config = tmp_path / "config.json"
        config.write_text(json.dumps(json.loads(config.read_text()) | changes))
        return tmp_path

    return write


def change_tensors(folder, change):
    path = folder / "model.safetensors"
    mx.nd.save(path, change(mx.nd.load(path)))


def assert_matches(output, case, tolerance=2e-5):
    """Padding's own outputs mean nothing."""
    real = recorded(case)["mask"] == 1
    assert_close(
        numpy.asarray(output)[real][:, :: recorded(case).get("step", 1)], recorded(case)["output"][real], tolerance
    )


@pytest.mark.parametrize("family", ["bert", "roberta", "distilbert", *DECODERS])
def test_outputs(folder, family):
    model = text.from_pretrained(folder(family))
    assert_matches(model(*inputs(family)), family)
    if family in ("bert", "gpt2", "llama"):
        model.hybridize(strict=True)
        assert_matches(model(recorded(family)["ids"], mask=recorded(family)["mask"]), family)


def test_a_file_for_onnx_runtime_takes_other_sizes(folder):
    runtime = pytest.importorskip("onnxruntime")
    path, example = folder("llama"), [np.ones((3, 7), "int64") for _ in range(2)]
    axes = {name: {1: "length"} for name in ("ids", "mask")}
    mx.onnx.export(text.from_pretrained(path), path / "model.onnx", *example, input_names=list(axes), free_axes=axes)
    (logits,) = runtime.InferenceSession(path / "model.onnx").run(
        None, {name: recorded("llama")[name] for name in axes}
    )
    assert_matches(logits, "llama")


def test_segments_and_the_oldest_names_of_a_norm(folder):
    path = folder("bert")
    change_tensors(
        path, lambda old: {name.replace("LayerNorm.weight", "LayerNorm.gamma"): x for name, x in old.items()}
    )
    ids, mask = inputs("bert")
    assert_close(text.from_pretrained(path)(ids, mask, ids % 2), recorded("bert")["with_types"])


def test_a_head_that_is_left_out_is_named(folder):
    with pytest.warns(UserWarning, match="without the head .*classifier.weight"):
        text.from_pretrained(folder("distilbert"))


def test_rotary_settings_in_their_older_form(folder):
    older = {"rope_parameters": None, "rope_theta": 50, "rope_scaling": {"type": "linear", "factor": 2}}
    assert_matches(text.from_pretrained(folder("mistral", **older))(*inputs("mistral")), "mistral")


@pytest.mark.parametrize("family", DECODERS)
def test_greedy_tokens_of_a_padded_batch(folder, family):
    model, (ids, mask) = text.from_pretrained(folder(family)), inputs(family)
    model.hybridize(family == "llama", strict=True)
    expected = numpy.concatenate([ids.asnumpy(), recorded(family)["new"]], 1)
    with autograd.record():
        assert model.generate(ids, mask, max_new_tokens=8, end_token=()).tolist() == expected.tolist()


def test_a_stream_ends_when_every_row_has(folder):
    model, (ids, mask) = text.from_pretrained(folder("llama")), inputs("llama")
    first, second = recorded("llama")["new"].tolist()
    assert model.end_tokens == (2,)
    model.end_tokens = ends = (first[1], second[3])
    stops = [min(row.index(end) for end in ends if end in row) for row in (first, second)]
    expected = [[first[min(step, stops[0])], second[min(step, stops[1])]] for step in range(max(stops) + 1)]
    assert [tokens.tolist() for tokens in model.stream(ids.tolist(), mask)] == expected


def test_the_cache_grows_without_changing_the_tokens(folder):
    model = text.from_pretrained(folder("llama"))
    made = model.generate(np.random.randint(23, size=(1, 126)), max_new_tokens=6, end_token=())
    assert made[0, 126:].tolist() == model(made)[0, 125:-1].argmax(-1).tolist()


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ((0.5, None, None), [1, 16, 0, 4, 9]),
        ((None, 2, None), [0, 4, 0, 0, 3]),
        ((None, None, 0.75), [0, 4, 0, 2, 3]),
        ((None, 2, 0.55), [0, 1, 0, 0, 0]),
        ((0, 3, None), [0, 1, 0, 0, 0]),
    ],
)
def test_sampled_tokens_have_their_probabilities(options, weights):
    logits = numpy.tile(special.xlogy(1, [1, 4, 0, 2, 3]), (2000, 1))
    shares = numpy.bincount(Sampler(*options)(logits), minlength=5) / 2000
    assert shares == pytest.approx(numpy.divide(weights, sum(weights)), abs=0.035)
    assert (shares > 0).tolist() == [weight > 0 for weight in weights]


def test_a_seed_repeats_a_sample(folder):
    model, samples = text.from_pretrained(folder("qwen2")), []
    for seed in (1, 2, 1):
        mx.random.seed(seed)
        samples.append(model.generate([[3]], max_new_tokens=5, temperature=9, end_token=()).tolist())
    assert samples[0] == samples[2] != samples[1]


def test_a_decoder_learns_a_text_through_adapters(folder):
    model, ids = text.from_pretrained(folder("qwen2")), np.array([[4, 8, 15, 16, 3]], "int64")
    trainer = gluon.Trainer(gluon.lora.add_adapters(model, rank=4), "adam", {"learning_rate": 0.02}, clip_norm=1)
    model.hybridize(strict=True)
    for _ in range(100):
        with autograd.record():
            loss = gluon.loss.SoftmaxCELoss()(model(ids[:, :-1]), ids[:, 1:])
        loss.backward()
        trainer.step(1)
    gluon.lora.merge_adapters(model)
    model.hybridize(False)
    assert model.generate(ids[:, :1], max_new_tokens=4).tolist() == ids.tolist()


@pytest.mark.parametrize(
    ("family", "changes", "kind", "message"),
    [
        ("bert", {"model_type": "t5"}, NotImplementedError, "config.json: the setting model_type='t5'.*'bert'"),
        ("bert", {"architectures": ["JinaBertModel"]}, NotImplementedError, "'JinaBertModel' is not supported"),
        ("bert", {"auto_map": {"AutoModel": "own.Model"}}, NotImplementedError, "auto_map"),
        ("bert", {"position_embedding_type": "alibi"}, NotImplementedError, "'alibi'"),
        ("bert", {"hidden_size": "8"}, ValueError, "hidden_size must be a whole number"),
        ("bert", {"num_hidden_layers": 3}, ValueError, "no tensor 'encoder.layer.2.attention"),
        ("bert", {"num_hidden_layers": 1}, ValueError, "no place, such as 'encoder.layer.1"),
        ("gpt2", {"n_inner": 7}, ValueError, r"'h.0.mlp.c_fc.weight' is float32 \(8, 6\)"),
        ("llama", {"rope_parameters": {"rope_type": "yarn"}}, NotImplementedError, "rope_type='yarn'"),
        ("llama", {"tie_word_embeddings": True}, ValueError, "Set tie_word_embeddings to false"),
    ],
)
def test_a_checkpoint_that_would_give_other_results_is_refused(folder, family, changes, kind, message):
    with refuses(kind, message):
        text.from_pretrained(folder(family, **changes))


def test_missing_and_damaged_files_are_named(folder):
    path = folder("llama")
    index = path / "model.safetensors.index.json"
    for content, message in [('{"weight_map": {"a": "../a.safetensors"}}', "same folder"), ("{", "not valid JSON")]:
        index.write_text(content)
        with refuses(ValueError, message):
            text.from_pretrained(path)
    index.rename(path / "pytorch_model.bin")
    with refuses(FileNotFoundError, "no model.safetensors. Pickles"):
        text.from_pretrained(path)
    with refuses(FileNotFoundError, "is no folder"):
        text.from_pretrained(path / "absent")


def test_a_repository_is_read_at_one_commit_and_its_absence_is_explained(folder, tmp_path_factory, monkeypatch):
    pytest.importorskip("huggingface_hub")
    remote, snapshot, revisions = folder("llama"), tmp_path_factory.mktemp("commit"), []

    def download(name, revision, allow_patterns, tqdm_class):
        if name != "owner/model":
            raise ConnectionError from OSError(113, "no route")
        revisions.append(revision)
        for path in [path for pattern in allow_patterns for path in remote.glob(pattern)]:
            shutil.copy(path, snapshot)
        return str(snapshot)

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    assert_matches(text.from_pretrained("owner/model", revision="v2")(*inputs("llama")), "llama")
    assert revisions[0] == "v2" and set(revisions[1:]) == {snapshot.name}
    with refuses(OSError, r"owner/other could not be fetched from Hugging Face \(no route\)"):
        text.from_pretrained("owner/other")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model(np.ones((1, 15))), "15 tokens are past the model's length of 14"),
        (lambda model: model(np.ones(3)), r"axes \(batch, length\)"),
        (lambda model: model(np.ones((1, 3)), np.ones((1, 2))), r"mask has shape \(1, 2\)"),
        (lambda model: model.stream([[1] * 5], max_new_tokens=10), "5 tokens and 10 new ones are past"),
        (lambda model: model.generate([[1], [1, 2]]), "Pad them"),
        (lambda model: model.generate("Hello"), "with a Tokenizer"),
        (lambda model: model.generate([[1]], [[0]]), "all padding"),
        (lambda model: model.generate([[23]], max_new_tokens=1), "index 23 is out of range"),
        (lambda model: model.generate([[1]], top_p=0), "top_p must be above 0"),
        (lambda model: model.generate([[1]], max_new_tokens=1, end_token=23), "end_token is 23"),
    ],
)
def test_bad_calls(folder, call, message):
    with refuses(Exception, message):
        call(text.from_pretrained(folder("mistral")))


def test_a_tokenizer_pads_and_cuts_only_when_asked(tmp_path):
    pytest.importorskip("tokenizers")
    vocabulary = {"?": 0, "[PAD]": 1, "to": 2, "be": 3, "or": 4}
    description = {
        "version": "1.0",
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "?"},
        "pre_tokenizer": {"type": "Whitespace"},
        "truncation": {"max_length": 1, "strategy": "LongestFirst", "stride": 0, "direction": "Right"},
    }
    (tmp_path / "tokenizer.json").write_text(json.dumps(description))
    tokenizer = text.Tokenizer.from_pretrained(tmp_path)
    ids, mask = tokenizer(["to be or", "be"])
    assert (ids.tolist(), mask.tolist()) == ([[2, 3, 4], [3, 1, 1]], [[1, 1, 1], [1, 0, 0]])
    assert tokenizer("to be or", max_length=2)[0].tolist() == [[2, 3]]
    assert tokenizer([("to", "be")], return_types=True)[2].tolist() == [[0, 1]]
    assert tokenizer.decode(np.concatenate([ids, ids[:, :1]], 1), mask) == ["to be or to", "be be"]
    with refuses(TypeError, "got a NoneType"):
        tokenizer(["to", None])


@pytest.mark.pretrained
@pytest.mark.parametrize(
    "name", ["sentence-transformers/all-MiniLM-L6-v2", "distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"]
)
def test_published_checkpoints(name):
    try:
        model, tokenizer = text.from_pretrained(name), text.Tokenizer.from_pretrained(name)
    except DownloadError as error:
        pytest.skip(str(error))
    expected = recorded(name)
    ids, mask = tokenizer(expected["texts"].tolist())
    assert (ids * mask).tolist() == (expected["ids"] * expected["mask"]).tolist()
    assert_matches(model(ids, mask), name, 2e-4)
    model.hybridize(strict=True)
    assert_matches(model(ids, mask), name, 2e-4)
    if "new" in expected:
        assert model.generate(ids, mask, max_new_tokens=24, end_token=())[:, -24:].tolist() == expected["new"].tolist()


@pytest.mark.parametrize("family, dtype", [("gpt2", "bfloat16"), ("llama", "int8")])
def test_low_precision_stays_near_and_generates_compiled(family, dtype, folder):
    model = text.from_pretrained(folder(family), dtype=dtype)
    model.hybridize(strict=True)
    assert dtype in {x.dtype.name for x in model.collect_params().values()}
    ids, mask = inputs(family)
    assert_matches(model(ids, mask).astype("float32"), family, 0.1)
    assert model.generate(ids, mask, max_new_tokens=3, end_token=()).shape == (len(ids), ids.shape[1] + 3)


@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_a_mask_to_add_to_scores_is_refused(dtype):
    model = text.Llama(23, 8, 1, 2, 32)
    model.initialize()
    ids, mask = np.array([[1, 2, 0]]), np.array([[0, 0, -10000]], dtype)
    for call in (
        lambda: model(ids, mask),
        lambda: model(ids, mask, model.new_cache(1, 3)),
        lambda: model.generate(ids, mask, max_new_tokens=1),
    ):
        with refuses(ValueError, "mask.* 1 or True"):
            call()
