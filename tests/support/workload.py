"""Seeded traffic that looks like many OpenCode sessions at work on one stream."""

from collections import deque
from collections.abc import Iterator
from itertools import count as counter
from random import Random

from tests.support import events as e
from tests.support.events import Entry, Event

SESSIONS_AT_ONCE = 40


def workload(seed: int, count: int) -> list[Entry]:
    """Exactly `count` entries, none a dead letter. The last tasks are left open."""
    script = _Script(Random(seed), f"s{seed}")
    random = script.random
    running = [script.conversation() for _ in range(min(SESSIONS_AT_ONCE, 1 + count // 50))]
    recent: deque[Entry] = deque(maxlen=200)
    entries: list[Entry] = []
    while len(entries) < count:
        slot = random.randrange(len(running))
        if recent and random.random() < 0.05:
            entries.append(dict(random.choice(recent)))
        elif entry := next(running[slot], None):
            entries.append(entry)
            recent.append(entry)
        else:
            running[slot] = script.conversation()
    return entries


class _Script:
    def __init__(self, random: Random, tag: str) -> None:
        self.random, self.tag, self.numbers = random, tag, counter(1)

    def name(self, prefix: str) -> str:
        return f"{prefix}_{self.tag}_{next(self.numbers)}"

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def conversation(self) -> Iterator[Entry]:
        root = self.name("ses")
        fields = {"runtime": "second"} if self.chance(0.2) else {}
        has_a2a_ids = self.chance(0.2)
        if has_a2a_ids:
            fields["context_id"] = self.name("ctx")
        for turn in range(self.random.randint(1, 4)):
            opening = [] if turn else [e.created(root)]
            if has_a2a_ids:
                fields["task_id"] = self.name("task")
                opening.append(e.started(root))
            for event in (*opening, *self.turn(root)):
                yield e.entry(e.with_id(self.name("evt"), event), **fields)
        if self.chance(0.1):
            yield e.entry(e.with_id(self.name("evt"), e.deleted(root)), **fields)

    def turn(self, root: str) -> Iterator[Event]:
        yield from self.work(root, depth=0)
        ending = self.random.random()
        if ending < 0.1:
            request = self.name("per")
            yield from (e.asked(request, root), e.abort(root), e.replied(request, root))
            if self.chance(0.3):
                yield e.asked(self.name("per"), root)
        elif ending < 0.15:
            yield e.error(root)
        elif ending < 0.2:
            yield e.retry(root)
        yield from (e.status_idle(root), e.idle(root))

    def work(self, session: str, depth: int) -> Iterator[Event]:
        yield e.busy(session)
        for _ in range(self.random.randint(1, 4)):
            step = self.random.random()
            if step < 0.6:
                yield from self.prompts(session)
            elif step < 0.75 and depth < 2:
                child = self.name("ses")
                yield e.created(child, session, "Explore")
                yield from self.work(child, depth + 1)
                yield e.abort(child) if self.chance(0.1) else e.status_idle(child)
                yield e.idle(child)
            elif step < 0.9:
                yield from self.text(session)
            else:
                yield from (e.event("server.heartbeat"), e.retry(session), e.busy(session))

    def prompts(self, session: str) -> Iterator[Event]:
        later = []
        for _ in range(self.random.choice((1, 1, 1, 2, 3))):
            if self.chance(0.7):
                request, reply = self.name("per"), self.random.choice(("once", "always", "reject"))
                ask, answer = e.asked(request, session), e.replied(request, session, reply)
            else:
                request, build = self.name("que"), self.random.choice((e.answered, e.rejected))
                ask, answer = e.question(request, session), build(request, session)
            fate = self.random.random()
            if fate < 0.05:
                yield answer
            elif fate < 0.1:
                later += [e.expired(request), answer]
            elif fate < 0.2:
                later += [answer, ask]
            elif fate < 0.9:
                later.append(answer)
            yield ask
        self.random.shuffle(later)
        yield from later

    def text(self, session: str) -> Iterator[Event]:
        message, part = self.name("msg"), self.name("prt")
        yield e.message(message, "assistant", session)
        yield e.part(part, "text", message, session, text="")
        yield from (e.delta(part, "All ", session), e.delta(part, "done.", session))
        yield e.part(part, "text", message, session, text="All done.", time={"start": 1, "end": 2})
        yield e.step(f"{part}_step", session, 0.1, input=len(part), output=2, cache={"read": 5})
