"""`python -m tests.formats.record NAME` saves what this code stores, as commands that restore it.

Run it when a release stores something new. A saved file never changes.
"""

import json
import re
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from interrupt_bridge.machine import host_name
from interrupt_bridge.store.keys import FORMAT
from interrupt_bridge.store.tokens import digest_of
from tests.gateway.test_tokens import add, call
from tests.notify.receiver import SECRET, Receiver
from tests.support import events as e
from tests.support.a2a import PERMISSION, file, send, shared, start_gateway
from tests.support.redis_server import RedisServer
from tests.support.rig import Rig, windows_of
from tests.support.waiting import until

STREAM = "stored"
TEAM = "team"
"""A second stream, with what the first release did not store."""
ADA = "ibt_adas-test-token"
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
            case b"set":
                yield ["SADD", key, *sorted(redis.smembers(key))]
            case b"stream":
                for entry, fields in redis.xrange(key):
                    yield ["XADD", key, entry, *(part for pair in fields.items() for part in pair)]
                for group in redis.xinfo_groups(key):
                    yield ["XGROUP", "CREATE", key, group["name"], group["last-delivered-id"]]
            case _:
                yield ["SET", key, redis.get(key)]


def restore(redis, saved):
    with redis.pipeline(transaction=False) as pipeline:
        for line in saved.read_text().splitlines():
            pipeline.execute_command(*(word.encode("latin-1") for word in json.loads(line)))
        pipeline.execute()


def fill(rig):
    rig.worker(*TEN_YEARS)
    rig.send(*HISTORY)
    rig.add([{"event": "broken"}])
    rig.connect_by_hand()
    send(start_gateway(rig), messageId="m1", contextId="c1")
    rig.settle()


def fill_team(rig, receiver):
    rig.worker(*TEN_YEARS)
    rig.connect_by_hand(prompt_fields=["model"], media_types=["text/*"])
    gateway = start_gateway(rig, "--push-allow", receiver.url)
    rig.start("notify", "--webhook-url", receiver.url, "--webhook-secret", SECRET).wait_ready()
    ada = add(rig, "ada")
    notes = file(b"notes", "text/plain", "notes.txt")
    task = send(gateway, "Read this", notes, contextId="c2", metadata=shared("a/b"))["task"]["id"]
    rig.redis.zrem(rig.key("submitted"), task)  # As its connector would.
    rig.send(e.busy(), e.step("s1", input=7), e.asked("refused"), task_id=task, context_id="c2")
    rig.send(e.asked("whole", input={"query": "DROP TABLE t"}, directory="/srv/app"))
    rig.settle()
    with ThreadPoolExecutor() as pool:
        said = {"request_id": "refused", "reply": "reject", "message": "Use staging"}
        pool.submit(call, gateway, ada, PERMISSION, said)
        until(lambda: rig.commands()[1:])
        rig.send(
            e.event("permission.replied", requestID="refused", reply="reject", answeredBy="ada")
        )
    push = {"taskId": task, "id": "hook", "url": receiver.url}
    assert "result" in call(gateway, ada, "CreateTaskPushNotificationConfig", push).json()
    until(lambda: len(receiver.taken) >= 3)
    # The same record under a secret that the tests know.
    record = rig.redis.hget(rig.key("tokens"), digest_of(ada["Authorization"].split()[1]))
    rig.redis.hset(rig.key("tokens"), digest_of(ADA), record)


def main(name):
    with tempfile.TemporaryDirectory() as folder, closing(Receiver()) as receiver:
        server = RedisServer(Path(folder))
        try:
            with Rig(server.url, stream=STREAM) as rig, Rig(server.url, stream=TEAM) as team:
                fill(rig)
                fill_team(team, receiver)
            # Latin-1 keeps any bytes: the journal is MessagePack.
            lines = [
                json.dumps(c, default=lambda raw: raw.decode("latin-1"))
                for c in commands(rig.redis)
            ]
        finally:
            server.kill()
    this_host = re.compile(rf"\b{re.escape(host_name())}(?=[-:]\d)")
    with Path(__file__).with_name(f"{FORMAT}-{name}.jsonl").open("x") as saved:
        saved.writelines(this_host.sub("host", line) + "\n" for line in lines)


if __name__ == "__main__":
    main(*sys.argv[1:])
