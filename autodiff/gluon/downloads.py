"""Fetching a file over HTTP, so that only a whole and verified copy ever has its name."""

from __future__ import annotations

import hashlib
import http.client
import os
import ssl
import urllib.error
import urllib.parse
import urllib.request

from autodiff.core.errors import ArgumentError, MXNetError
from autodiff.display.progress import Progress
from autodiff.formats.atomic import Path, atomic_write

_REPOSITORY = "https://apache-mxnet.s3-accelerate.dualstack.amazonaws.com/"
_SILENCE_LIMIT = 60  # seconds


class DownloadError(MXNetError, OSError):
    """A file could not be fetched, or is not the one that was asked for."""


def _get_repo_url() -> str:
    return os.environ.get("MXNET_GLUON_REPO", _REPOSITORY).rstrip("/") + "/"


def _get_repo_file_url(namespace: str, filename: str) -> str:
    return f"{_get_repo_url()}{namespace}/{filename}"


def check_sha1(filename: Path, sha1_hash: str) -> bool:
    """Whether a file has this SHA-1 digest, given in hexadecimal."""
    with open(filename, "rb") as file:
        return hashlib.file_digest(file, "sha1").hexdigest() == sha1_hash.lower()


def download(
    url: str,
    path: Path | None = None,
    overwrite: bool = False,
    sha1_hash: str | None = None,
    retries: int = 5,
    verify_ssl: bool = True,
) -> str:
    """Fetch `url` to `path`, a file or a directory, and return the file's name.

    A file that is there already is kept, unless `overwrite` is set or it does not match `sha1_hash`.
    """
    parts = urllib.parse.urlsplit(url)
    if parts.scheme not in ("http", "https") or retries < 0:
        raise ArgumentError(f"download: give an http or https URL and retries >= 0, got {url!r} and {retries}.")
    target = os.path.expanduser(path or "")
    if not os.path.basename(target) or os.path.isdir(target):
        target = os.path.join(target, os.path.basename(parts.path))
    if not os.path.basename(target) or os.path.isdir(target):
        raise ArgumentError(f"download: {url} does not end in a file's name. Give one as path.")
    if not overwrite and os.path.exists(target) and (not sha1_hash or check_sha1(target, sha1_hash)):
        return target
    os.makedirs(os.path.dirname(target) or ".", exist_ok=True)
    while True:
        try:
            _fetch(url, target, sha1_hash, verify_ssl)
        except (OSError, http.client.HTTPException) as cause:
            refused = isinstance(cause, urllib.error.HTTPError) and cause.code < 500 and cause.code not in (408, 429)
            if refused or not retries:
                raise DownloadError(f"download: cannot fetch {url}: {cause}. Or put the file at {target}.") from cause
            retries -= 1
        else:
            return target


def _fetch(url: str, target: str, sha1_hash: str | None, verify_ssl: bool) -> None:
    context = None
    if not verify_ssl:
        context = ssl.create_default_context()
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    digest = hashlib.sha1()
    with urllib.request.urlopen(url, timeout=_SILENCE_LIMIT, context=context) as response, atomic_write(target) as file:
        with Progress(os.path.basename(target), response.length, unit="B") as progress:
            while chunk := response.read(1 << 16):
                digest.update(chunk)
                file.write(chunk)
                progress.advance(len(chunk))
        if response.length:
            raise DownloadError(f"the connection closed with {response.length} bytes to go")
        if sha1_hash and digest.hexdigest() != sha1_hash.lower():
            raise DownloadError(f"its SHA-1 is {digest.hexdigest()}, not {sha1_hash}")


def data_dir() -> str:
    """Where downloads are kept: `$MXNET_HOME`, or `~/.mxnet`, so that what MXNet fetched is found."""
    return os.environ.get("MXNET_HOME") or os.path.join(os.path.expanduser("~"), ".mxnet")
