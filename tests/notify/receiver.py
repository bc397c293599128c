"""An HTTP server on loopback that keeps what it is sent, and can fail or hang."""

import json
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.waiting import until

SECRET = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"
HANG = "hang"


@dataclass
class Request:
    path: str
    headers: dict
    body: bytes
    at: float

    @property
    def json(self):
        return json.loads(self.body)


class Receiver(ThreadingHTTPServer):
    """`failures` are its next answers, each a status with headers, or `HANG`. `down` is for all.

    After those, `judge` gives the answer to each request, or None to take it.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.address}"
        self.attempts, self.taken, self.failures, self.down = [], [], [], None
        self.judge = lambda request: None
        self.closed = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def close(self):
        self.closed.set()
        self.shutdown()
        self.server_close()

    def wait(self, count=1):
        until(lambda: len(self.taken) >= count, timeout=60)
        return self.taken[count - 1]

    def handle_error(self, *_):
        """A sender that is killed hangs up."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        server, body = self.server, self.rfile.read(size := int(self.headers["content-length"]))
        if len(body) < size:
            return
        headers = {name.lower(): value for name, value in self.headers.items()}
        server.attempts.append(request := Request(self.path, headers, body, time.time()))
        answer = server.failures.pop(0) if server.failures else server.down
        answer = answer or server.judge(request)
        if answer == HANG:
            server.closed.wait()
            return
        if answer is None:
            server.taken.append(request)
        status, more = answer or (200, {})
        self.send_response(status)
        for name, value in (more | {"content-length": "0"}).items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass
