"""`download` keeps only the file that was asked for, and never shows a URL's secrets."""

import base64
import gzip
import socket
import traceback

import pytest

import autodiff as mx
from autodiff.gluon.utils import download
from tests.support.downloads import serving, sha1

pytestmark = pytest.mark.usefixtures("server")  # so that no test can reach another host

SECRET = "hunter2"


def test_download_retries_until_it_has_the_file_and_then_keeps_it(server, tmp_path):
    server.replies = [(503, b"", 0), (200, b"go", 4), (200, b"evil", 0), (200, b"good", 0)]
    for _ in range(2):
        assert download(f"{server.url}/a.bin?v=1", tmp_path, sha1_hash=sha1(b"good")) == str(tmp_path / "a.bin")
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [("a.bin", b"good")]
    assert len(server.paths) == 4


@pytest.mark.parametrize(
    ("replies", "digest", "message"),
    [
        ([(404, b"", 0)], None, "404"),
        ([(202, b"later", 0)] * 2, None, "202"),
        ([(204, b"", 0)], None, "204"),
        ([(206, b"a part", 0)], None, "206"),
        ([(302, b"moved, but where?", 0)], None, "302"),
        ([(200, b"packed", 0, ("Content-Encoding", "compress"))], None, "compress"),
        ([(200, b"go", 4)] * 2, None, "2 bytes to go"),
        ([(200, b"x", 0)] * 2, "0", "SHA-1"),
    ],
)
def test_a_failed_download_leaves_the_old_file(server, tmp_path, replies, digest, message):
    server.replies = list(replies)
    (tmp_path / "a").write_bytes(b"old")
    with pytest.raises(mx.MXNetError, match=message):
        download(f"{server.url}/a", tmp_path / "a", overwrite=True, sha1_hash=digest, retries=1)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]
    assert len(server.paths) == len(replies)


def test_only_http_is_fetched(tmp_path):
    with pytest.raises(mx.MXNetError, match="http"):
        download((tmp_path / "a").as_uri(), tmp_path / "b")


def test_a_body_that_was_packed_for_the_journey_is_unpacked(server, tmp_path):
    server.replies = [(200, gzip.compress(b"good"), 0, ("Content-Encoding", "gzip"))]
    download(f"{server.url}/caf\u00e9 noir", tmp_path / "a", sha1_hash=sha1(b"good"), retries=0)
    assert ((tmp_path / "a").read_bytes(), server.paths) == (b"good", ["/caf%C3%A9%20noir"])


def test_a_login_goes_to_its_own_server_alone(server, tmp_path):
    with serving() as other:
        server.replies, other.replies = [(302, b"", 0, ("Location", f"{other.url}/b"))], [(200, b"good", 0)]
        download(server.url.replace("//", "//me:p%40ss%E2%82%AC@") + f"/a;id={SECRET}?key={SECRET}", tmp_path)
    assert server.logins == ["Basic " + base64.b64encode("me:p@ss\u20ac".encode()).decode()]
    assert other.logins == [None]
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [("a", b"good")]


@pytest.mark.parametrize(
    "url",
    [
        "http://me:{secret}@{open}/a",
        "http://{secret}@{open}/",
        "http://{open}/a?key={secret}#{secret}",
        "http://me:{secret}@{closed}/a?key={secret}",
        "ftp://me:{secret}@{closed}/a",
        "me:{secret}@{closed}/a",
        "http://me:{secret}/more@{closed}/a",
        "http://me:[{secret}]@{closed}/a",
        "http://{closed}/{secret}@host",
        "http://{closed}/{secret}#more@host/a",
    ],
)
@pytest.mark.parametrize("status", [401, 302])
def test_no_failure_shows_a_secret(server, tmp_path, capsys, url, status):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        closed = f"127.0.0.1:{deaf.getsockname()[1]}"
        server.replies = [(status, b"", 0, ("Location", f"http://me:{SECRET}@{closed}/b?key={SECRET}"))]
        url = url.format(secret=SECRET, open=server.url.removeprefix("http://"), closed=closed)
        with pytest.raises(mx.MXNetError) as caught:
            download(url, tmp_path, retries=0)
    assert caught.value.__context__ is None
    assert SECRET not in "".join([*traceback.format_exception(caught.value), *capsys.readouterr()])
    assert list(tmp_path.iterdir()) == []


def test_the_reason_given_is_not_an_error_that_the_caller_is_handling(server, tmp_path):
    server.replies = [(200, b"not gzip", 0, ("Content-Encoding", "gzip"))]
    try:
        (tmp_path / "a").read_bytes()
    except FileNotFoundError:
        with pytest.raises(mx.MXNetError, match="Decoding"):
            download(f"{server.url}/a", tmp_path, retries=0)
