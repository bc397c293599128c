"""A million prompts in `make chaos`, and a few thousand otherwise, while everything is killed.

Most prompts are appended straight to the stream, in rounds, and the model says what each round must
log. Meanwhile agents ask over `connect`, and people answer them.
"""

import json
import subprocess
from collections import Counter
from hashlib import sha256
from random import Random

import pytest

from tests.faults.common import LONG
from tests.faults.laptops import Laptops
from tests.support import events as e
from tests.support.a2a import TOKEN
from tests.support.model import check_promise, expected_updates, normalize
from tests.support.ports import free_port
from tests.support.processes import COMMAND, environment
from tests.support.rig import Rig
from tests.support.waiting import until
from tests.support.workload import workload

ROUNDS, PROMPTS = (100, 10_000) if LONG else (3, 1000)
REDIS_EVERY = 8 if LONG else 3
PATIENCE = 600 if LONG else 90
"""Seconds. Redis has over a gigabyte to load by the end."""
WORKER = "worker", "--input-retention", 10, "--history-bytes", "1GiB"


def traffic(number):
    """`PROMPTS` prompts over 500 sessions, with duplicates, and then every other kind of event."""
    random, waiting, entries = Random(number), {}, []

    def add(event):
        entries.append(e.entry(e.with_id(f"evt_{number}_{len(entries)}", event)))
        if random.random() < 0.05:
            entries.append(random.choice(entries[-1000:]))

    for count in range(PROMPTS):
        session, request = f"ses_{number}_{random.randrange(500)}", f"per_{number}_{count}"
        if session in waiting:
            add(e.replied(waiting[session], session, random.choice(("once", "always", "reject"))))
        add(e.asked(request, session, metadata={"command": f"make {request}"}))
        waiting[session] = request
    for session in waiting:
        add(e.idle(session))
    return entries + workload(number, PROMPTS // 20)


class Ledger:
    """Checks the log as it grows, since all of it would not fit in memory."""

    def __init__(self, rig, linked):
        self._rig, self._linked, self._after = rig, linked, b"0-0"
        self.logged = 0
        self.of_laptops = []
        self.counts = Counter()
        self.records = []
        """A digest of each record that the history must have, in order."""
        self._asked = {}

    def check(self, expected):
        """All that has been logged since the last call, apart from the laptops' updates."""
        redis, key, found = self._rig.redis, self._rig.key("updates"), []
        while page := redis.xrange(key, b"(" + self._after, count=5000):
            for self._after, fields in page:
                (body,) = (entry := json.loads(fields[b"update"])).values()
                route, self.logged = body["metadata"]["bridge"], self.logged + 1
                assert route["offset"] == self._after.decode()
                assert route["offset"].endswith(f"-{self.logged}"), "a gap in the log"
                (self.of_laptops if route["runtime"] in self._linked else found).append(entry)
                self._note(body, route["runtime"])
        assert normalize(found) == expected
        check_promise(found, whole=False)
        redis.xtrim(key, maxlen=3 * PROMPTS)

    def _note(self, update, runtime):
        if not (prompt := update["metadata"]["shared"].get("interrupt")):
            return
        self.counts[prompt["phase"]] += 1
        key, time = (runtime, prompt["request_id"]), update["status"]["timestamp"]
        if prompt["phase"] == "asked":
            self._asked[key] = {"details": prompt["details"], "asked_at": time}
        else:
            about = {"runtime": runtime, "task_id": update["taskId"], "resolved_at": time}
            self.records.append(digest(prompt | about | self._asked.pop(key)))


def digest(record):
    names = "runtime", "request_id", "task_id", "type", "details", "asked_at", "resolved_at"
    names += "resolution", "reason"
    # An answer that may have reached the agent is on record, though its prompt has expired.
    reply = None if record["resolution"] == "expired" else record.get("reply")
    return sha256(json.dumps([*map(record.get, names), reply]).encode()).digest()


def history(rig):
    command = [*COMMAND, "history", "--json"]
    with subprocess.Popen(command, env=environment(rig.env), stdout=subprocess.PIPE) as process:
        yield from map(json.loads, process.stdout)
    assert process.returncode == 0


@pytest.mark.live
@pytest.mark.timeout(3 * 3600 if LONG else 400)
def test_the_log_and_the_history_are_exact_and_agree_with_the_agents(start_redis, tmp_path):
    server, random = start_redis("appendonly yes", "appendfsync always"), Random(0)
    kills = Counter()
    with Rig(server.url) as rig:

        def start_gateway(port):
            env = {"BRIDGE_HTTP_PORT": port, "BRIDGE_GATEWAY_TOKEN": TOKEN}
            return rig.start("gateway", env=env)

        def applied():
            return int(rig.redis.hget(rig.key("meta"), "consumed"))

        def kill_workers():
            for slot in random.sample(range(2), random.randint(1, 2)):
                assert workers[slot].logged("a bug") == []
                workers[slot].kill()
                workers[slot] = rig.start(*WORKER)
                kills["workers"] += 1

        def kill_gateway():
            slot = kills["gateways"] % 2
            gateways[slot].kill()
            gateways[slot] = start_gateway(gateways[slot].port)
            kills["gateways"] += 1

        def kill_redis():
            server.kill()
            server.start(PATIENCE)
            rig.redis.connection_pool.disconnect()
            kills["Redis"] += 1

        workers = [rig.start(*WORKER).wait_ready() for _ in range(2)]
        gateways = [start_gateway(free_port()).wait_ready() for _ in range(2)]
        with Laptops(rig, [each.url for each in gateways], tmp_path, Random(1)) as laptops:
            ledger = Ledger(rig, laptops.folders)
            for number in range(ROUNDS):
                entries, answers = traffic(number), len(laptops.got())
                target = applied() + random.randrange(1, len(entries) // 2)
                rig.add(entries)
                until(lambda target=target: applied() >= target, PATIENCE)
                if number % REDIS_EVERY == 1:
                    kill_redis()
                kill_workers()
                if number % 2 == 0:
                    kill_gateway()
                expected = expected_updates(entries)
                rig.settle(PATIENCE)
                ledger.check(expected)
                until(lambda answers=answers: len(laptops.got()) > answers, PATIENCE)
                # A process that is still starting would exit if it found Redis gone.
                until(lambda: all(each.ready() for each in workers + gateways), PATIENCE)
                print(number, dict(ledger.counts), dict(kills), len(laptops.got()), flush=True)

            def laptops_are_done():
                ledger.check([])
                states = {each["task"]: each["state"] for each in normalize(ledger.of_laptops)}
                is_idle = not rig.redis.zcount(rig.key("submitted"), 0, "+inf") and rig.caught_up()
                return is_idle and {*states.values()} <= {"completed", "failed"}

            laptops.send_no_more()
            until(laptops_are_done, PATIENCE)

        check_promise(ledger.of_laptops, whole=False)
        assert ledger.counts["asked"] > ROUNDS * PROMPTS
        assert rig.dead() == []
        of_laptops = []
        for record, expected in zip(history(rig), ledger.records, strict=True):
            assert digest(record) == expected, record
            of_laptops += [record] * (record["runtime"] in laptops.folders)
        laptops.check(of_laptops)
        print(Counter((each["reply"], each["delivery"], each["reason"]) for each in of_laptops))
