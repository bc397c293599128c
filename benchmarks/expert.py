"""The expert's way: a FastStream batch subscriber, with one pipeline to de-duplicate and one to
publish. It keeps no log, and a crash between the two loses the batch's updates."""

import sys

import uvloop
from faststream import FastStream
from faststream.redis import RedisBroker, StreamSub
from redis.asyncio import Redis

from benchmarks.peer_events import DAY, Entry, is_answer, is_ask, update

url, stream, channel = sys.argv[1:]
broker = RedisBroker(url, logger=None)
redis = Redis.from_url(url)


@broker.subscriber(
    stream=StreamSub(stream, group="expert", consumer="one", batch=True, max_records=500)
)
async def handle(entries: list[Entry]) -> None:
    events = [entry.event for entry in entries if is_ask(entry.event) or is_answer(entry.event)]
    async with redis.pipeline(transaction=False) as pipeline:
        for event in events:
            if is_ask(event):
                pipeline.set(f"{stream}:{event.properties.id}", 1, nx=True, ex=DAY)
            else:
                pipeline.delete(f"{stream}:{event.properties.requestID}")
        for event, is_new in zip(events, await pipeline.execute(), strict=True):
            if is_new:
                pipeline.publish(channel, update(event))
        await pipeline.execute()


uvloop.run(FastStream(broker, logger=None).run())
