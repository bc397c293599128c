"""Agents behind `connect`, and two people who answer them through whichever gateway is up."""

import json
import shlex
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import httpx

from tests.agents.acp.support import PERMISSION, received, scripted
from tests.link.support import NO_REDIS, add_token, is_connected, machine_token
from tests.support.ports import LOCAL
from tests.support.waiting import until

REPLIES = {"ada": "once", "grace": "reject"}
"""Each always says the same, so what an agent got tells whose answer it was."""
IN_DOUBT = "AnswerUnconfirmed", "Unreachable", "no reply"
"""After any other error, docs/reference/api.md says that an answer has no effect."""


class Laptops:
    def __init__(self, rig, urls, folder, random):
        """There is a laptop for each gateway's URL."""
        self.folders = {f"laptop{n}": folder / f"laptop{n}" for n in range(len(urls))}
        self.results = defaultdict(list)
        """By request id and person, what became of each try to answer."""
        self._rig, self._urls, self._random = rig, urls, random
        self._tokens = {
            name: add_token(rig, name, "--can", "send", "--runtime", "laptop*") for name in REPLIES
        }
        self._http = httpx.Client(**LOCAL, timeout=60)
        self._numbers, self._ending, self._ended = count(), threading.Event(), threading.Event()
        for (name, home), url in zip(self.folders.items(), urls, strict=True):
            home.mkdir()
            env = {"BRIDGE_SERVER": url, "BRIDGE_TOKEN": machine_token(rig, name, name)}
            agent = f"{name}={shlex.join(scripted(home))}"
            process = rig.start("connect", "--acp", agent, env=env | {"BRIDGE_REDIS_URL": NO_REDIS})
            until(lambda process=process: is_connected(process))

    def __enter__(self):
        self._pool = ThreadPoolExecutor()
        self._working = self._pool.submit(self._work)
        return self

    def __exit__(self, *_):
        self._ended.set()
        self._pool.shutdown()
        self._working.result()

    def send_no_more(self):
        self._ending.set()

    def got(self):
        """By its command, the reply that each call got from the bridge."""
        messages = (message for home in self.folders.values() for message in received(home))
        outcomes = (message.get("result", {}).get("outcome", {}) for message in messages)
        chosen = [outcome["optionId"].split() for outcome in outcomes if "optionId" in outcome]
        assert len(dict(chosen)) == len(chosen), "a call got two replies"
        return dict(chosen)

    def check(self, records):
        """The agents' history agrees with what they got, and with what the people were told."""
        got, answered = self.got(), {}
        for record in records:
            command, name = record["details"]["command"], record["answered_by"]
            told = {person: self.results[record["request_id"], person] for person in REPLIES}
            assert {person for person in told if "ok" in told[person]} <= {name}, (record, told)
            if name is None:
                assert record["resolution"] == "expired", record
                continue
            assert record["reply"] == REPLIES[name], record
            assert {"ok", *IN_DOUBT} & {*told[name]}, (record, told)
            if record["delivery"] == "unconfirmed":
                assert "ok" not in told[name], (record, told)
            else:
                assert (got.get(command), record["verified"]) == (record["reply"], True), record
                assert True not in answered.get(command, {}).values(), record
            answered.setdefault(command, {})[record["reply"]] = record["verified"]
        assert {c: reply for c, reply in got.items() if reply not in answered.get(c, ())} == {}

    def _work(self):
        while not self._ended.wait(0.05):
            result, lines = self._call("ada", "GET", "pending")
            updates = [line["update"] for line in lines if "update" in line]
            if result == "ok" and not updates and not self._ending.is_set():
                self._send()
            tries = [
                self._pool.submit(self._answer, person, update["metadata"]["shared"]["interrupt"])
                for update in updates
                for person in self._random.sample(list(REPLIES), self._random.randint(1, 2))
            ]
            for each in tries:
                each.result()

    def _send(self):
        steps = [["request", PERMISSION, _request(f"call{next(self._numbers)}")] for _ in range(10)]
        runtime = self._random.choice(list(self.folders))
        self._call("ada", "POST", "send", json={"text": json.dumps(steps), "runtime": runtime})

    def _answer(self, person, prompt):
        answer = {"request_id": prompt["request_id"], "reply": REPLIES[person]}
        result, _ = self._call(person, "POST", "answer", json=answer)
        self.results[prompt["request_id"], person].append(result)

    def _call(self, person, verb, route, **body):
        url = f"{self._random.choice(self._urls)}/api/v1/{route}"
        headers = {"Authorization": f"Bearer {self._tokens[person]}"}
        try:
            reply = self._http.request(verb, url, headers=headers, **body)
        except httpx.ConnectError:
            return "not sent", []
        except httpx.TransportError:
            return "no reply", []
        assert reply.status_code in (200, 404, 409, 503), reply.text
        lines = [json.loads(line) for line in reply.text.splitlines() if line]
        return lines[-1].get("error", "ok"), lines


def _request(command):
    kinds = {"once": "allow_once", "reject": "reject_once"}
    return {
        "toolCall": {"toolCallId": command, "kind": "execute", "rawInput": {"command": command}},
        "options": [{"optionId": f"{command} {r}", "name": r, "kind": k} for r, k in kinds.items()],
    }
