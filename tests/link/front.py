"""What stands between a laptop and a gateway: TLS with a path prefix, behind an HTTPS proxy."""

import asyncio
import re
import ssl
import subprocess
import sys

from tests.support.agents import offline

HOST, PREFIX = "bridge.example.com", "/agents"
PROXY_PORT = 3128


class Front:
    """The proxy listens on a Unix socket, and leads to the TLS server whatever host is named."""

    url = f"https://{HOST}{PREFIX}"

    def __init__(self, gateway, folder):
        self.gateway, self.tunnels = gateway, []
        self._socket, self._certificate = folder / "proxy", folder / "certificate.pem"

    async def __aenter__(self):
        key = self._certificate.with_name("key.pem")
        request = (
            f"req -x509 -nodes -newkey ed25519 -subj /CN={HOST} -addext subjectAltName=DNS:{HOST}"
        )
        files = "-keyout", key, "-out", self._certificate
        subprocess.run(["openssl", *request.split(), *files], check=True, capture_output=True)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self._certificate, key)
        self._tls = await asyncio.start_server(self.strip_prefix, "127.0.0.1", 0, ssl=context)
        self._proxy = await asyncio.start_unix_server(self._tunnel, self._socket)
        return self

    async def __aexit__(self, *_):
        self._tls.close()
        self._proxy.close()

    def laptop(self, *program):
        """A command that runs in a network namespace, whose only way out is the proxy."""
        namespace = "unshare", "--user", "--map-root-user", "--net"
        return [
            *namespace,
            sys.executable,
            offline.__file__,
            str(PROXY_PORT),
            self._socket,
            *program,
        ]

    @property
    def env(self):
        proxy = f"http://127.0.0.1:{PROXY_PORT}"
        proxies = {"HTTPS_PROXY": proxy, "https_proxy": proxy, "NO_PROXY": "", "no_proxy": ""}
        return proxies | {"SSL_CERT_FILE": self._certificate}

    async def _tunnel(self, reader, writer):
        self.tunnels.append((await reader.readuntil(b"\r\n\r\n")).split()[1].decode())
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await _join(reader, writer, self._tls.sockets[0].getsockname()[1], b"")

    async def strip_prefix(self, reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        head, found = re.subn(rb"^(\w+) %s/" % PREFIX.encode(), rb"\1 /", head)
        if b"upgrade: websocket" not in head.lower():  # One request to a connection.
            head = re.sub(rb"(?im)^connection:.*\n", b"", head)[:-2] + b"Connection: close\r\n\r\n"
        if found:
            await _join(reader, writer, self.gateway.port, head)
        else:
            writer.write(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")
            writer.close()


async def _join(reader, writer, port, first):
    far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
    far_writer.write(first)
    await asyncio.gather(offline.pour(reader, far_writer), offline.pour(far_reader, writer))
