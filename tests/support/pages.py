"""The inbox's stream of events, without a browser."""

import asyncio

from websockets.asyncio.client import connect

from tests.support.a2a import TOKEN, sign_in


class Page:
    """Signs in, and listens as the page does."""

    def __init__(self, gateway, token=TOKEN):
        self._gateway, self._headers = gateway, sign_in(gateway, token)
        self.heartbeats = 0

    async def listen(self):
        """It returns only if it is cut off, or the page would have given up for the silence."""
        async with connect(
            f"ws://127.0.0.1:{self._gateway.port}/api/v1/events",
            subprotocols=["inbox", self._headers["Inbox-Key"]],
            additional_headers={"Cookie": self._headers["Cookie"]},
            origin=self._gateway.url,
            proxy=None,
            open_timeout=30,
        ) as socket:
            while True:
                try:
                    self.heartbeats += "event: health" in await asyncio.wait_for(socket.recv(), 9)
                except Exception:
                    return
