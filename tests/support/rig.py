"""One stream on a real Redis, and the processes that serve it."""

import json
import time
from secrets import token_hex

from interrupt_bridge import Client
from tests.support import events
from tests.support.processes import Process, run
from tests.support.redis_server import client_for
from tests.support.waiting import until


def brief(update):
    """A status update in one line, in the form of OpenCode's recordings/expected.json."""
    body = update["statusUpdate"]
    state = body["status"]["state"].removeprefix("TASK_STATE_").lower().replace("_", "-")
    interrupt = body["metadata"]["shared"].get("interrupt", {})
    names = "phase", "request_id", "resolution", "reply", "reason"
    return " ".join([state, *(interrupt[name] for name in names if name in interrupt)])


def windows_of(seconds):
    """Flags that give a worker this length for every deadline and retention."""
    names = "interrupt-ttl", "dedup-window", "log-retention", "input-retention", "dead-retention"
    names += ("history-retention",)
    return [word for name in names for word in (f"--{name}", seconds)]


class Rig:
    def __init__(self, url, redis=None, stream=None):
        self.url = url
        self.redis = redis or client_for(url)
        self.stream = stream or f"events-{token_hex(4)}"
        self.channel = f"{self.stream}-updates"
        self.env = {
            "BRIDGE_REDIS_URL": url,
            "BRIDGE_STREAM": self.stream,
            "BRIDGE_CHANNEL": self.channel,
        }
        self.processes = []
        self._read = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in reversed(self.processes):
            process.close()

    def key(self, name):
        return f"{self.stream}:{name}" if "{" in self.stream else f"{{{self.stream}}}:{name}"

    def start(self, *arguments, env=None, **options):
        self.processes.append(Process(*arguments, env=self.env | (env or {}), **options))
        return self.processes[-1]

    def worker(self, *arguments, **options):
        return self.start("worker", *arguments, **options).wait_ready()

    def run(self, *arguments, stdin=b"", env=None, **options):
        return run(*arguments, env=self.env | (env or {}), stdin=stdin, **options)

    def client(self):
        return Client(self.url, streams=self.stream)

    def add(self, entries):
        """Append entries, given as their fields."""
        with self.redis.pipeline(transaction=False) as pipeline:
            for fields in entries:
                pipeline.xadd(self.stream, fields)
            return pipeline.execute()

    def send(self, *bodies, **fields):
        return self.add([events.entry(body, **fields) for body in bodies])

    def caught_up(self):
        cursor = self.redis.hget(self.key("meta"), "cursor")
        return cursor and not self.redis.xrange(self.stream, b"(" + cursor, "+", count=1)

    def settle(self, timeout=60):
        until(self.caught_up, timeout)

    def log(self):
        return [
            json.loads(fields[b"update"]) for _, fields in self.redis.xrange(self.key("updates"))
        ]

    def statuses(self):
        """Tests poll this, so it reads only what is new. The updates are shared: change none."""
        known = self._read
        entries = self.redis.xrange(self.key("updates"), known[-1][0][0] if known else "-")
        if known:
            length = self.redis.xlen(self.key("updates"))
            if entries[:1] == [known[-1][0]] and length == len(known) + len(entries) - 1:
                del entries[0]
            else:  # The log has been trimmed or replaced.
                known, entries = [], self.redis.xrange(self.key("updates"))
        self._read = read = known + [(entry, json.loads(entry[1][b"update"])) for entry in entries]
        return [update for _, update in read if "statusUpdate" in update]

    def briefs(self):
        return [brief(update) for update in self.statuses()]

    def interrupts(self, phase):
        shared = (update["statusUpdate"]["metadata"]["shared"] for update in self.statuses())
        return [s["interrupt"] for s in shared if s.get("interrupt", {}).get("phase") == phase]

    def history(self):
        done = self.run("history", "--json", "--redis-url", self.url)
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    def dead(self):
        return [fields for _, fields in self.redis.xrange(self.key("dead"))]

    def connect_by_hand(self, runtime="default", commands=("answer", "prompt", "cancel"), **more):
        """Declare a connector that carries nothing out."""
        lease = {"until": int(time.time() + 600) * 1000, "owner": "test", "provider": "test"}
        declared = json.dumps(lease | {"commands": commands} | more)
        self.redis.hset(self.key("connectors"), runtime, declared)

    def set_lease(self, runtime, seconds):
        """The lease of a connector that has been killed runs out after so long."""
        declared = json.loads(self.redis.hget(self.key("connectors"), runtime))
        declared["until"] = int((time.time() + seconds) * 1000)
        self.redis.hset(self.key("connectors"), runtime, json.dumps(declared))

    def commands(self, runtime="default"):
        queued = self.redis.xrange(self.key(f"commands:{runtime}"))
        return [json.loads(fields[b"command"]) for _, fields in queued]

    def listen(self):
        """Subscribe to the channel. The function returned gives all that has been published."""
        pubsub = self.redis.pubsub()
        pubsub.subscribe(self.channel)
        assert pubsub.get_message(timeout=10)["type"] == "subscribe"
        heard = []

        def published():
            self.redis.publish(self.channel, "end")
            while (data := pubsub.get_message(timeout=10)["data"]) != b"end":
                heard.append(json.loads(data))
            return list(heard)

        return published
