"""`python -m tests.formats.record` saves what this release stores, as the commands to restore it.

Run it once for each new format. The file of a released format never changes.
"""

import json
import tempfile
from pathlib import Path

from interrupt_bridge.store.keys import FORMAT
from tests.support import events as e
from tests.support.a2a import send, start_gateway
from tests.support.redis_server import RedisServer
from tests.support.rig import Rig, windows_of

STREAM = "stored"
TEN_YEARS = windows_of(10 * 365 * 86400)
CROWD = [f"p{n}" for n in range(65)]
TEXT = "é" * 600
FINISHED = [e.with_id("evt1", e.busy("done")), e.asked("closed", "done"), e.idle("done")]
HISTORY = [
    *FINISHED,
    e.replied("early"),
    *(e.created("child", e.ROOT), e.question("q", "child")),
    e.part("prt", "text", "msg", text=TEXT),
    *map(e.asked, CROWD),
]


def commands(redis):
    for key in sorted(redis.keys()):
        match redis.type(key):
            case b"hash":
                yield from (["HSET", key, *pair] for pair in sorted(redis.hgetall(key).items()))
            case b"zset":
                for member, score in redis.zrange(key, 0, -1, withscores=True):
                    yield ["ZADD", key, f"{score:.0f}", member]
            case b"stream":
                for entry, fields in redis.xrange(key):
                    yield ["XADD", key, entry, *(part for pair in fields.items() for part in pair)]
                for group in redis.xinfo_groups(key):
                    yield ["XGROUP", "CREATE", key, group["name"], group["last-delivered-id"]]
            case _:
                yield ["SET", key, redis.get(key)]


def main():
    with tempfile.TemporaryDirectory() as folder:
        server = RedisServer(Path(folder))
        try:
            with Rig(server.url, stream=STREAM) as rig:
                rig.worker(*TEN_YEARS)
                rig.send(*HISTORY)
                rig.add([{"event": "broken"}])
                rig.connect_by_hand()
                send(start_gateway(rig), messageId="m1", contextId="c1")
                rig.settle()
            rig.redis.zremrangebyscore(
                rig.key("workers"), 0, "+inf"
            )  # Their names hold the host's.
            # Latin-1 keeps any bytes: the journal is MessagePack.
            lines = [
                json.dumps(c, default=lambda raw: raw.decode("latin-1"))
                for c in commands(rig.redis)
            ]
        finally:
            server.kill()
    with Path(__file__).with_name(f"{FORMAT}.jsonl").open("x") as file:
        file.writelines(line + "\n" for line in lines)


if __name__ == "__main__":
    main()
