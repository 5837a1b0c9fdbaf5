"""Vocabularies, word vectors and WikiText. Numberings are those that MXNet 1.9.1 gives."""

import collections
import io
import zipfile

import pytest
from autodiff.contrib import text

import autodiff as mx
from autodiff.gluon.contrib.data import WikiText2
from tests.support import refuses
from tests.support.downloads import sha1

ARTICLE = " \n = a b = \n \n b c <unk> b \n"


def zipped(name, content):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as members:
        members.writestr(name, content)
    return archive.getvalue()


def test_vocabulary():
    counts = text.utils.count_tokens_from_str("a  B b\nc c\nc d d", to_lower=True)
    vocabulary = text.vocab.Vocabulary(counts, most_freq_count=2, reserved_tokens=["<p>"])
    assert vocabulary.idx_to_token == ["<unk>", "<p>", "c", "b"]
    assert (vocabulary.to_indices(["c", "z"]), vocabulary.to_indices("b"), vocabulary.to_tokens([1])) == (
        [2, 0],
        3,
        ["<p>"],
    )
    assert len(text.vocab.Vocabulary(counts, min_freq=3)) == 2
    with refuses(ValueError, "from 0 to 3"):
        vocabulary.to_tokens(-1)
    with refuses(ValueError, "twice"):
        text.vocab.Vocabulary(reserved_tokens=["<unk>"])


def test_wikitext_is_downloaded_checked_and_cut_into_samples(tmp_path, server, monkeypatch):
    archive = zipped("wikitext-2/wiki.train.tokens", ARTICLE)
    server.replies += [(200, archive, 0)] * 7
    with refuses(OSError, "SHA-1"):
        WikiText2(tmp_path)
    monkeypatch.setattr(WikiText2, "_digest", sha1(archive))
    train = WikiText2(tmp_path, seq_len=4)
    assert server.paths[-1] == "/gluon/dataset/wikitext-2/wikitext-2-v1.zip"
    assert train.vocabulary.idx_to_token == ["<unk>", "<eos>", "b", "=", "a", "c"]
    assert [[x.tolist() for x in sample] for sample in train] == [
        [[3, 4, 2, 3], [4, 2, 3, 1]],
        [[1, 2, 5, 0], [2, 5, 0, 2]],
    ]
    assert train.frequencies["b"] == 3

    (tmp_path / "wiki.test.tokens").write_bytes(b"\xef\xbb\xbfc\tnew\r\na")
    assert WikiText2(tmp_path, "test", train.vocabulary, 4)[0][0].tolist() == [5, 0, 1, 4]
    (tmp_path / "wiki.test.tokens").write_text(ARTICLE, "utf-16")
    with refuses(ValueError, "not UTF-8"):
        WikiText2(tmp_path, "test")
    (tmp_path / "wiki.test.tokens").write_text("")
    with refuses(ValueError, "no words"):
        WikiText2(tmp_path, "test")
    with refuses(ValueError, "lacks a file"):
        WikiText2(tmp_path, "validation")


def test_embeddings_from_files(tmp_path):
    (tmp_path / "own.vec").write_bytes(b"\xef\xbb\xbf3 2\r\na 1 2 \r\nb 3 4\r\n\r\na 5 6")
    (tmp_path / "other.txt").write_text("a\t1\n<unk>\t7\nb\t3\n")
    with pytest.warns(UserWarning, match="1 tokens are repeated"):
        own = text.embedding.CustomEmbedding(tmp_path / "own.vec", init_unknown_vec=mx.nd.ones)
    assert (own.idx_to_token, own.idx_to_vec.tolist()) == (["<unk>", "a", "b"], [[1, 1], [1, 2], [3, 4]])
    assert own.get_vecs_by_tokens("A", lower_case_backup=True).tolist() == [1, 2]
    own.update_token_vectors("b", mx.nd.array([8, 9]))
    vocabulary = text.vocab.Vocabulary(collections.Counter("bbz"))
    other = text.embedding.CustomEmbedding(tmp_path / "other.txt", "\t", vocabulary=vocabulary)
    both = text.embedding.CompositeEmbedding(vocabulary, [own, other])
    assert (both.vec_len, both.idx_to_vec.tolist()) == (3, [[1, 1, 7], [8, 9, 3], [1, 1, 7]])
    with refuses(ValueError, "are unknown"):
        own.update_token_vectors("z", mx.nd.zeros(2))


@pytest.mark.parametrize(
    ("content", "message"),
    [("a 1 2\nb 3", "line 2"), ("a 1,5 2", "line 1"), ("2 1\na 1", "should have 2"), ("", "has 0")],
)
def test_bad_files_of_vectors(content, message, tmp_path):
    (tmp_path / "bad.vec").write_text(content)
    with refuses(ValueError, f"bad.vec.*{message}"):
        text.embedding.CustomEmbedding(tmp_path / "bad.vec")


def test_published_embeddings_are_read_from_their_archive(tmp_path, server):
    options = {"pretrained_file_name": "glove.6B.50d.txt", "embedding_root": tmp_path}
    server.replies.append((404, b"", 0))
    with refuses(OSError, "/gluon/embeddings/glove/glove.6B.zip"):
        text.embedding.create("glove", **options)
    (tmp_path / "glove/glove.6B.zip").write_bytes(zipped("glove.6B.50d.txt", "the 1 2\n"))
    assert text.embedding.create("GloVe", **options).get_vecs_by_tokens(["the", "x"]).tolist() == [[1, 2], [0, 0]]
    assert "wiki.simple.vec" in text.embedding.get_pretrained_file_names()["fasttext"]
