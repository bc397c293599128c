"""Events for the benchmarks, shaped as OpenCode sends them."""

import json
import re
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path
from random import Random
from typing import Any

RECORDING = Path(__file__).parents[1] / "tests/agents/opencode/recordings/permission-once.jsonl"
_numbers = count()


def new_id(kind: str) -> str:
    return f"{kind}_{next(_numbers):026x}"


def event(kind: str, **properties: Any) -> bytes:
    body = {"id": new_id("evt"), "type": kind, "properties": properties}
    return json.dumps(body, separators=(",", ":")).encode()


def ask(request: str, session: str, **metadata: str) -> bytes:
    return event(
        "permission.asked",
        id=request,
        sessionID=session,
        permission="bash",
        patterns=["echo hello"],
        metadata={"command": "echo hello", **metadata},
        always=["echo *"],
        tool={"messageID": new_id("msg"), "callID": "call_1"},
    )


def reply(request: str, session: str) -> bytes:
    return event("permission.replied", sessionID=session, requestID=request, reply="once")


def prompts(total: int, duplicates: float = 0.1, sessions: int = 2000) -> list[bytes]:
    """Asks and their replies, each session in random turn."""
    random, names = Random(1), [new_id("ses") for _ in range(sessions)]
    waiting: dict[str, str] = {}
    events: list[bytes] = []
    while len(events) < total:
        session = random.choice(names)
        if events and random.random() < duplicates:
            events.append(events[-random.randint(1, min(len(events), 1000))])
        elif request := waiting.pop(session, None):
            events.append(reply(request, session))
        else:
            waiting[session] = new_id("per")
            events.append(ask(waiting[session], session))
    return events


def recorded(total: int) -> list[bytes]:
    """A real turn with one permission, replayed under new ids, 50 sessions at a time."""
    text = RECORDING.read_bytes()

    def turn() -> list[bytes]:
        tag = b"%08x" % next(_numbers)
        return re.sub(rb'("(?:evt|ses|per|msg|prt)_)\w{8}', rb"\g<0>" + tag, text).splitlines()

    def interleaved() -> Iterator[bytes]:
        while True:
            for step in zip(*(turn() for _ in range(50)), strict=True):
                yield from step

    return list(islice(interleaved(), total))


def open_prompts(total: int) -> list[bytes]:
    """One task that opens this many prompts, which are then answered in random order."""
    session, requests = new_id("ses"), [new_id("per") for _ in range(total)]
    asks = [ask(request, session) for request in requests]
    Random(1).shuffle(requests)
    return asks + [reply(request, session) for request in requests]


def turns(total: int) -> list[bytes]:
    """One session with this many turns."""
    session = new_id("ses")
    events: list[bytes] = []
    for request in (new_id("per") for _ in range(total)):
        busy = event("session.status", sessionID=session, status={"type": "busy"})
        idle = event("session.idle", sessionID=session)
        events += busy, ask(request, session), reply(request, session), idle
    return events


def subagents(total: int) -> list[bytes]:
    """One root whose subagents all work and ask at once. They are answered, go idle or abort."""
    root, asks = new_id("ses"), {new_id("ses"): new_id("per") for _ in range(total)}
    busy, aborted = {"type": "busy"}, {"name": "MessageAbortedError"}
    events = [event("session.status", sessionID=root, status=busy)]
    for session, request in asks.items():
        events.append(event("session.created", info={"id": session, "parentID": root}))
        events += event("session.status", sessionID=session, status=busy), ask(request, session)
    for number, (session, request) in enumerate(Random(1).sample(list(asks.items()), total)):
        if number % 3 == 0:
            events.append(reply(request, session))
        elif number % 3 == 1:
            events.append(event("session.error", sessionID=session, error=aborted))
        events.append(event("session.idle", sessionID=session))
    return events
