"""A server to download from."""

import contextlib
import hashlib
import http.server
import threading

import pytest


def sha1(content):
    return hashlib.sha1(content).hexdigest()


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        self.server.logins.append(self.headers["Authorization"])
        status, content, promised, *headers = self.server.replies.pop(0)
        self.send_response(status)
        for header in headers:
            self.send_header(*header)
        self.send_header("Content-Length", str(promised or len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *args):
        pass


@contextlib.contextmanager
def serving():
    """A server that gives its `replies` in order: a status, a body, the length it promises, and any headers."""
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.replies, server.paths, server.logins = [], [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.005,)).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def server(monkeypatch):
    """A loopback server that stands in for MXNet's repository."""
    with serving() as server:
        monkeypatch.setenv("MXNET_GLUON_REPO", server.url)
        monkeypatch.setenv("no_proxy", "*")
        yield server
