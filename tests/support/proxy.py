"""A TCP proxy on loopback that can cut connections, or slow them."""

import socket
import threading
import time
from contextlib import suppress


class Proxy:
    """`lose_reply_to` is tried on what clients send: a match is forwarded, and its reply is not.

    While `refuse` is set, connections that send those bytes are closed. While `hold` is set,
    requests with those bytes wait.
    """

    def __init__(self, port):
        self.lose_reply_to = lambda sent: False
        self.refuse = self.hold = None
        self.held = 0
        self.upstream = port
        self.bytes_a_second = None
        self.delay = 0
        """Seconds that it adds to each round trip."""
        self.round_trips = self.reply_bytes = self.largest_reply = 0
        self._replied = {}
        self._connections = {}
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.hold = None
        _close(self._listener)
        self.cut()

    def cut(self, having_sent=b""):
        """Close the connections whose latest request holds these bytes."""
        for pair, sent in list(self._connections.items()):
            if having_sent in sent:
                _close(*pair)

    def inject(self, having_sent, reply):
        """Send these bytes to the clients whose latest request holds `having_sent`."""
        for (client, _), sent in list(self._connections.items()):
            if having_sent in sent:
                client.sendall(reply)

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                try:
                    server = socket.create_connection(("127.0.0.1", self.upstream))
                except OSError:
                    _close(client)
                    continue
                self._connections[client, server] = b""
                doomed = threading.Event()
                for relay in (self._requests, self._replies):
                    threading.Thread(
                        target=relay, args=(client, server, doomed), daemon=True
                    ).start()

    def _requests(self, client, server, doomed):
        with suppress(OSError):
            while data := client.recv(65536):
                if self.refuse is not None and self.refuse in data:
                    break
                self._wait_if_held(data)
                self._connections[client, server] = data
                if self.lose_reply_to(data):
                    doomed.set()
                # A long request or pipeline comes in pieces, with no reply in between.
                if self._replied.get(client, True):
                    self.round_trips += 1
                    time.sleep(self.delay)
                self._replied[client] = 0
                self._pass_on(data, server)
        _close(client, server)
        self._connections.pop((client, server), None)

    def _wait_if_held(self, data):
        if (held := self.hold) and held in data:
            self.held += 1
            while self.hold == held:
                time.sleep(0.02)

    def _replies(self, client, server, doomed):
        with suppress(OSError):
            while (data := server.recv(65536)) and not doomed.is_set():
                self._replied[client] += len(data)
                self.reply_bytes += len(data)
                self.largest_reply = max(self.largest_reply, self._replied[client])
                self._pass_on(data, client)
        _close(client, server)

    def _pass_on(self, data, peer):
        if self.bytes_a_second:
            time.sleep(len(data) / self.bytes_a_second)
        peer.sendall(data)


def _close(*sockets):
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
        each.close()
