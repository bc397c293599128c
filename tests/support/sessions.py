"""Reads a session as a screen would."""

from interrupt_bridge.client import turns
from interrupt_bridge.client.sessions import Sessions


async def transcript(bridge, *kinds):
    """Of the newest session: each turn's items of these kinds, as text and how a message came."""
    sessions = Sessions(bridge.scope)
    (newest,) = (await sessions.page(None, None, 1)).sessions
    latest, _ = await turns.latest(await sessions.find(newest.runtime, newest.session_id), 10)
    return [
        [
            (item.text, item.via, item.delivery) if item.kind == "message" else item.text
            for item in turn.items
            if item.kind in kinds
        ]
        for turn in latest
    ]
