"""Ports for servers that have yet to start, or that a test stops and starts again.

Asking the kernel for one is a race: until the server listens, the port can go to a parallel test
or to any outgoing connection. So these come from below the kernel's own range, in blocks that
belong to one process each, and a process never gives one out twice.
"""

import socket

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
