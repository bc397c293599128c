"""The ordinary way: one FastStream handler call for each message, with no ordering or recovery."""

import json
import sys
from typing import Any

import uvloop
from faststream import FastStream
from faststream.redis import RedisBroker, StreamSub
from pydantic import BaseModel, Json
from redis.asyncio import Redis

url, stream, channel = sys.argv[1:]
broker = RedisBroker(url, logger=None)
redis = Redis.from_url(url)


class Properties(BaseModel):
    id: str | None = None
    requestID: str | None = None
    sessionID: str | None = None
    permission: str | None = None
    patterns: list[str] = []


class Event(BaseModel):
    type: str
    properties: Properties


class Entry(BaseModel):
    event: Json[Event] | Event


@broker.subscriber(stream=StreamSub(stream, group="ordinary", consumer="one"))
async def handle(entry: Entry) -> None:
    kind, body = entry.event.type, entry.event.properties
    interrupt: dict[str, Any]
    if kind.endswith(".asked"):
        if not await redis.set(f"{stream}:{body.id}", 1, nx=True, ex=86400):
            return
        details = {"permission": body.permission, "patterns": body.patterns}
        state, interrupt = "INPUT_REQUIRED", {"phase": "asked", "details": details}
    elif kind.endswith((".replied", ".rejected")):
        if not await redis.delete(f"{stream}:{body.requestID}"):
            return
        state, interrupt = "WORKING", {"phase": "resolved", "resolution": "replied"}
    else:
        return
    update = {
        "taskId": body.sessionID,
        "contextId": body.sessionID,
        "status": {"state": f"TASK_STATE_{state}"},
        "metadata": {
            "shared": {"interrupt": {"requestId": body.id or body.requestID, **interrupt}}
        },
    }
    await redis.publish(channel, json.dumps({"statusUpdate": update}))


uvloop.run(FastStream(broker, logger=None).run())
