"""A TLS error after the handshake comes out of httpx as it is, and must end no process."""

import os
import socketserver
import ssl
import subprocess
import threading
from contextlib import aclosing

import pytest

from interrupt_bridge.agents.opencode.api import Api
from interrupt_bridge.agents.runtime import RuntimeFailure
from interrupt_bridge.doctor import http_checks
from interrupt_bridge.notify import posting
from interrupt_bridge.notify.failures import SendFailure

pytestmark = pytest.mark.live  # It needs `openssl`.

NEW_KEY = "req -x509 -nodes -newkey ed25519 -subj /CN=test -addext subjectAltName=IP:127.0.0.1"


@pytest.fixture
def url(tmp_path, monkeypatch):
    """Its server is trusted, and replies with bytes that are no TLS."""
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    files = "-keyout", key, "-out", certificate
    subprocess.run(["openssl", *NEW_KEY.split(), *files], check=True, capture_output=True)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    context, done = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), threading.Event()
    context.load_cert_chain(certificate, key)

    def garble(connection, *_):
        with context.wrap_socket(connection, server_side=True) as secure:
            secure.recv(65536)
            os.write(secure.fileno(), b"HTTP/1.1 502 Bad Gateway\r\n\r\n")
            done.wait()

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), garble) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"https://127.0.0.1:{server.server_address[1]}"
        done.set()
        server.shutdown()


async def test_a_webhook_is_tried_again(url):
    async with posting.new_client() as http:
        with pytest.raises(SendFailure, match="SSLError") as failure:
            await posting.post(http, url, b"{}", {})
    assert not failure.value.final


async def test_opencode_counts_as_failing(url):
    async with aclosing(Api(url, 30)) as api:
        with pytest.raises(RuntimeFailure, match="SSL"):
            await api.get("session")


async def test_doctor_names_it(url):
    (finding,) = await http_checks.public_url(url)
    assert (finding.ok, "SSL" in finding.text) == (False, True)
