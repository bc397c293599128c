"""The HTTP server drops a peer that has stopped reading, on any system."""

import asyncio
import socket

import pytest
from starlette.responses import StreamingResponse

from interrupt_bridge.jobs import stop
from interrupt_bridge.serve import http_server


@pytest.mark.live
async def test_a_peer_that_takes_no_data_is_dropped_and_a_slow_one_is_not(monkeypatch):
    monkeypatch.setattr(http_server, "STALLED_SECONDS", 3)
    ended = asyncio.Queue()

    async def endless():
        while True:
            await asyncio.sleep(0)
            yield bytes(50_000)

    async def app(scope, receive, send):
        await StreamingResponse(endless())(scope, receive, send)
        ended.put_nowait(scope["path"])

    listener = socket.create_server(("127.0.0.1", 0))  # Without Linux's own limit.
    serving = asyncio.create_task(http_server.serve_http(app, listener))
    peers = {}
    for path in ("/slow", "/stalled"):
        peers[path] = await asyncio.open_connection(*listener.getsockname())
        peers[path][1].write(f"GET {path} HTTP/1.1\r\nHost: test\r\n\r\n".encode())
    async with asyncio.timeout(20):
        while ended.empty():
            await peers["/slow"][0].readexactly(100_000)
            await asyncio.sleep(0.05)
    await peers["/slow"][0].readexactly(20_000_000)
    assert (ended.get_nowait(), ended.empty()) == ("/stalled", True)
    for _, writer in peers.values():
        writer.close()
    await stop(serving)
