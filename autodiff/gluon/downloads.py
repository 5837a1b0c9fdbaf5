"""Fetching a file over HTTP, so that only a whole and verified copy ever has its name."""

from __future__ import annotations

import hashlib
import http.client
import os
import sys
import urllib.parse

from autodiff.core.errors import ArgumentError, MXNetError
from autodiff.display.progress import Progress
from autodiff.formats.atomic import Path, atomic_write

_REPOSITORY = "https://apache-mxnet.s3-accelerate.dualstack.amazonaws.com/"
_SILENCE_LIMIT = 60  # seconds
_PASSING_STATUSES = (202, 408, 429, *range(500, 600))  # another try may do better
_COMPRESSIONS = {"br", "compress", "deflate", "gzip", "zstd"}


class DownloadError(MXNetError, OSError):
    """A file could not be fetched, or is not the one that was asked for."""


class _BadAnswer(Exception):
    """An answer that is not the file. The message holds nothing of the URL."""

    def __init__(self, reason: str, is_final: bool = False) -> None:
        super().__init__(reason)
        self.is_final = is_final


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
    A user and a password in the URL are sent to its host alone. Neither they nor its query appear in any message.
    """
    parts = _parsed(url)
    if parts is None:
        raise ArgumentError("download: give an http or https URL with a host. Percent-encode a password in it.")
    if retries < 0:
        raise ArgumentError(f"download: retries must be 0 or more, got {retries}.")
    target = os.path.expanduser(path or "")
    if not os.path.basename(target) or os.path.isdir(target):
        target = os.path.join(target, os.path.basename(parts.path))
    if not os.path.basename(target) or os.path.isdir(target):
        raise ArgumentError(f"download: {_shown(parts)} does not end in a file's name. Give one as path.")
    if not overwrite and os.path.exists(target) and (not sha1_hash or check_sha1(target, sha1_hash)):
        return target
    os.makedirs(os.path.dirname(target) or ".", exist_ok=True)
    callers_error = sys.exception()
    for _ in range(retries + 1):
        try:
            _fetch(parts, target, sha1_hash, verify_ssl)
        except ImportError:
            raise
        except Exception as failure:  # whatever its class, its text may quote the URL
            reason = failure_reason(failure, callers_error)
            if isinstance(failure, _BadAnswer) and failure.is_final:
                break
        else:
            return target
    # Raised out here, so that no exception of the library is chained to it.
    remedy = "Percent-encode any password in it" if _has_stray_at_sign(parts) else f"Or put the file at {target}"
    raise DownloadError(f"download: cannot fetch {_shown(parts)}: {reason}. {remedy}.")


def _parsed(url: str) -> urllib.parse.ParseResult | None:
    try:
        parts = urllib.parse.urlparse(url)
        is_usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:  # whose text may quote a part of the password
        return None
    return parts if is_usable else None


def _without_user(parts: urllib.parse.ParseResult) -> urllib.parse.ParseResult:
    return parts._replace(netloc=parts.netloc.rpartition("@")[2])


def _has_stray_at_sign(parts: urllib.parse.ParseResult) -> bool:
    """Whether a password with a bare `/`, `?` or `#` may have been read as the host and the path."""
    return "@" in _without_user(parts).geturl()


def _shown(parts: urllib.parse.ParseResult) -> str:
    """The URL without its user, its password, and its query, where signed links have their keys."""
    if _has_stray_at_sign(parts):
        return "the URL"
    return _without_user(parts)._replace(params="", query="", fragment="").geturl()


def failure_reason(failure: BaseException, callers_error: BaseException | None) -> str:
    """What went wrong, in our words or the system's. The library's own quote URLs, of redirects and proxies too."""
    if isinstance(failure, _BadAnswer):
        return str(failure)
    cause: BaseException | None = failure
    while cause is not None and cause is not callers_error:
        if isinstance(cause, http.client.IncompleteRead) and cause.expected:
            return f"the connection closed with {cause.expected} bytes to go"
        if isinstance(cause, OSError) and isinstance(cause.errno, int) and cause.strerror:
            return cause.strerror
        cause = cause.__cause__ or cause.__context__
    return type(failure).__name__


def _fetch(parts: urllib.parse.ParseResult, target: str, sha1_hash: str | None, verify_ssl: bool) -> None:
    import requests

    login = None
    if parts.username or parts.password:
        user = urllib.parse.unquote_to_bytes(parts.username or "")
        login = requests.auth.HTTPBasicAuth(user, urllib.parse.unquote_to_bytes(parts.password or ""))
    with requests.get(
        _without_user(parts).geturl(),
        auth=login,
        headers={"Accept-Encoding": "identity"},
        stream=True,
        timeout=_SILENCE_LIMIT,
        verify=verify_ssl,
    ) as response:
        if (status := response.status_code) != 200:
            phrase = http.client.responses.get(status, "unknown")
            raise _BadAnswer(f"the server answered {status} ({phrase})", status not in _PASSING_STATUSES)
        encoding = response.headers.get("Content-Encoding", "").lower()
        if encoding in _COMPRESSIONS and encoding not in response.raw.CONTENT_DECODERS:
            raise _BadAnswer(f"the server compressed it with {encoding}, which cannot be unpacked here", True)
        name = "download" if _has_stray_at_sign(parts) else os.path.basename(target)
        digest = hashlib.sha1()
        with atomic_write(target) as file, Progress(name, response.raw.length_remaining, unit="B") as progress:
            for chunk in response.iter_content(1 << 16):
                digest.update(chunk)
                file.write(chunk)
                progress.advance(response.raw.tell() - progress.done if progress.total else len(chunk))
            if sha1_hash and digest.hexdigest() != sha1_hash.lower():
                raise _BadAnswer(f"its SHA-1 is {digest.hexdigest()}, not {sha1_hash}")


def data_dir() -> str:
    """Where downloads are kept: `$MXNET_HOME`, or `~/.mxnet`, so that what MXNet fetched is found."""
    return os.environ.get("MXNET_HOME") or os.path.join(os.path.expanduser("~"), ".mxnet")
