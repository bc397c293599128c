"""Ports for servers that have yet to start, or that a test stops and starts again.

Asking the kernel for one is a race: until the server listens, the port can go to a parallel test
or to any outgoing connection. So these come from below the kernel's own range, in blocks that
belong to one process each, and a process never gives one out twice.
"""

import socket

LOCAL = {"trust_env": False, "verify": False}
"""For httpx, on loopback and without TLS. Loading the certificates takes 50 ms for each client."""
BLOCK = 50
BLOCKS = range(12_000, 32_000, BLOCK)


def _listen(port):
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError:
        return None


def _unused_ports():
    # Listening on a block's first port claims the block, until this process ends.
    claims = []
    for first in BLOCKS:
        if claim := _listen(first):
            claims.append(claim)
            for port in range(first + 1, first + BLOCK):
                if probe := _listen(port):
                    probe.close()
                    yield port


_ports = _unused_ports()


def free_port():
    return next(_ports)


# Bound and never listening, so a connection is refused and can reach no other program.
_refusing = socket.socket()
_refusing.bind(("127.0.0.1", 0))
NOWHERE = f"127.0.0.1:{_refusing.getsockname()[1]}"
