"""The keys of one stream. All hash to the stream's slot, so one script can use them on Cluster."""

import re

from interrupt_bridge.errors import NewerFormat
from interrupt_bridge.lifecycle.records import SEPARATOR

FORMAT = 1
CLAIM_MS = 60_000
"""How long a claim on a request keeps other answers, and the deadline, from closing it."""
GROUP = "interrupt-bridge"


def prefix(stream: str) -> str:
    if not stream.isprintable():
        raise ValueError(f"{stream!a} is not printable text")
    if re.fullmatch(r"[^{}]+", stream):
        return f"{{{stream}}}:"
    if re.fullmatch(r"[^{}]*\{[^{}]+\}[^{}]*", stream):
        return f"{stream}:"
    raise ValueError(f"{stream!r} is empty, or has braces that are not one hash tag")


class Keys:
    """docs/architecture.md says what each key holds."""

    def __init__(self, stream: str) -> None:
        self.prefix = start = prefix(stream)
        self.input = stream
        self.log = start + "updates"
        self.dead = start + "dead"
        self.journal = start + "journal"
        self.history = start + "history"
        self.answers = start + "answers"
        self.tokens = start + "tokens"
        self.cursors = start + "cursors"
        self.pushes = start + "pushes"
        self.meta = start + "meta"
        self.state = start + "state"
        self.pending = start + "pending"
        self.deadlines = start + "deadlines"
        self.owed = start + "owed"
        self.tasks = start + "tasks"
        self.open = start + "open"
        self.runtimes = start + "runtimes"
        self.workers = start + "workers"
        self.submitted = start + "submitted"
        self.connectors = start + "connectors"
        self.types = {
            **dict.fromkeys(
                (self.input, self.log, self.dead, self.journal, self.history), "stream"
            ),
            **dict.fromkeys((self.meta, self.state, self.connectors, self.answers), "hash"),
            **dict.fromkeys((self.pending, self.tasks, self.open, self.submitted), "zset"),
            **dict.fromkeys((self.runtimes, self.workers, self.deadlines, self.owed), "zset"),
        }

    def commands(self, runtime: str) -> str:
        return f"{self.prefix}commands:{runtime}"

    def context(self, runtime: str, context_id: str) -> str:
        return f"{self.prefix}context:{runtime}{SEPARATOR}{context_id}"

    def push(self, name: str) -> str:
        return f"{self.prefix}push:{name}"

    def pushes_of(self, task_id: str) -> str:
        return f"{self.prefix}pushes:{task_id}"

    def sign_in(self, digest: str) -> str:
        return f"{self.prefix}sign-in:{digest}"

    def directory(self, runtime: str, context_id: str) -> str:
        return f"{self.prefix}directory:{runtime}{SEPARATOR}{context_id}"


# Fields of the state hash that the rules never read. They sit beside a request's record.


def asked_field(request_key: str) -> str:
    """The asked update of a pending request."""
    return "d" + request_key[1:]


def claim_field(request_key: str) -> str:
    """Who closes a request: an answer or the deadline."""
    return "c" + request_key[1:]


def check_format(stream: str, stored: bytes | None) -> None:
    if stored is not None and stored != str(FORMAT).encode():
        raise NewerFormat(
            f"the state of stream {stream!r} has format {stored.decode(errors='replace')!r}, and"
            f" this release reads format {FORMAT}: upgrade interrupt-bridge"
        )


def position(entry_id: str) -> tuple[int, int]:
    """A stream id in a form that can be compared."""
    milliseconds, _, number = entry_id.partition("-")
    return int(milliseconds), int(number or 0)
