"""What is read from an OpenCode server is bounded. These need no real one."""

import asyncio
import json
from contextlib import suppress

import pytest

from interrupt_bridge.agents.opencode.api import Api, TooLarge
from interrupt_bridge.agents.opencode.event_stream import OVERSIZED, data_lines


@pytest.mark.parametrize("filler", [b'"' + b"x" * 2**20 + b'",', b"[]," * 60_000], ids=len)
async def test_an_oversized_event_costs_only_itself_and_an_ask_keeps_its_ids(filler):
    async def chunks():
        for kind in (b"message.part.updated", b"permission.asked"):
            yield b'data: {"directory":"/d","payload":{"type":"%s","properties":' % kind
            yield b'{"id":"p","sessionID":"s","patterns":['
            for _ in range(20):
                yield filler
            yield b"0]}}}\n\n"
        yield 'data: {"next":"\u2028"}\r\n\r\n'.encode()

    ask, following = [json.loads(line) async for line in data_lines(chunks())]
    assert ask["payload"]["properties"] == {"id": "p", "sessionID": "s", OVERSIZED: True}
    assert (ask["directory"], following) == ("/d", {"next": "\u2028"})


async def test_an_endless_reply_is_refused_and_the_next_is_read():
    async def serve(reader, writer):
        endless = b"/endless" in await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n[]")
        with suppress(OSError):
            while endless and not writer.is_closing():
                writer.write(b" " * 2**20)
                await writer.drain()
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        api = Api(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", heartbeat_timeout=30)
        with pytest.raises(TooLarge):
            await api.get("endless")
        assert await api.get("short") == []
        await api.aclose()
