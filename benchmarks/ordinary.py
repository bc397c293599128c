"""The ordinary way: one FastStream handler call for each message, with no ordering or recovery."""

import sys

import uvloop
from faststream import FastStream
from faststream.redis import RedisBroker, StreamSub
from redis.asyncio import Redis

from benchmarks.peer_events import DAY, Entry, is_answer, is_ask, update

url, stream, channel = sys.argv[1:]
broker = RedisBroker(url, logger=None)
redis = Redis.from_url(url)


@broker.subscriber(stream=StreamSub(stream, group="ordinary", consumer="one"))
async def handle(entry: Entry) -> None:
    event, body = entry.event, entry.event.properties
    if is_ask(event):
        is_new = await redis.set(f"{stream}:{body.id}", 1, nx=True, ex=DAY)
    else:
        is_new = is_answer(event) and await redis.delete(f"{stream}:{body.requestID}")
    if is_new:
        await redis.publish(channel, update(event))


uvloop.run(FastStream(broker, logger=None).run())
