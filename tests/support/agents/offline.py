"""offline.py PORT SOCKET COMMAND...: runs in a new network namespace, which has only loopback.

The port leads to the scripted model, through its Unix socket. Nothing else can be reached.
"""

import asyncio
import fcntl
import os
import socket
import struct
import sys
from contextlib import suppress

SET_FLAGS, UP = 0x8914, 1


async def pour(reader, writer):
    with suppress(OSError):
        while data := await reader.read(65536):
            writer.write(data)
            await writer.drain()
    writer.close()


async def forward(listener, path):
    async def join(reader, writer):
        model_reader, model_writer = await asyncio.open_unix_connection(path)
        await asyncio.gather(pour(reader, model_writer), pour(model_reader, writer))

    parent = os.getppid()
    async with await asyncio.start_server(join, sock=listener):
        while os.getppid() == parent:
            await asyncio.sleep(0.5)


if __name__ == "__main__":
    port, path, *command = sys.argv[1:]
    with socket.socket() as control:
        fcntl.ioctl(control, SET_FLAGS, struct.pack("16sH22x", b"lo", UP))
    listener = socket.create_server(("127.0.0.1", int(port)))
    if os.fork():
        os.execvp(command[0], command)
    for descriptor in (0, 1, 2):
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
    asyncio.run(forward(listener, path))
