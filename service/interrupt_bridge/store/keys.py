"""The keys of one stream. All hash to the stream's slot, so one script can use them on Cluster."""

from interrupt_bridge.errors import NewerFormat
from interrupt_bridge.lifecycle.records import SEPARATOR
from interrupt_bridge.settings.values import key_prefix

FORMAT = 2
"""store/migrations.py brings each earlier format up to this one."""
GROUP = "interrupt-bridge"


class Keys:
    """docs/reference/architecture.md says what each key holds."""

    def __init__(self, stream: str) -> None:
        self.prefix = start = key_prefix(stream)
        self.input = stream
        self.log = start + "updates"
        self.dead = start + "dead"
        self.journal = start + "journal"
        self.history = start + "history"
        self.audit = start + "audit"
        self.policy = start + "policy"
        self.answers = start + "answers"
        self.messages = start + "messages"
        self.tokens = start + "tokens"
        self.token_uses = start + "token-uses"
        self.subscriptions = start + "web-push"
        self.signing_key = start + "web-push-key"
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
        self.sessions = start + "sessions"
        self.away = start + "away"
        self.types = {
            **dict.fromkeys(
                (self.input, self.log, self.dead, self.journal, self.history), "stream"
            ),
            **dict.fromkeys((self.meta, self.state, self.connectors), "hash"),
            **dict.fromkeys((self.answers, self.messages, self.away), "hash"),
            self.audit: "stream",
            self.policy: "hash",
            self.sessions: "zset",
            **dict.fromkeys((self.pending, self.tasks, self.open, self.submitted), "zset"),
            **dict.fromkeys((self.runtimes, self.workers, self.deadlines, self.owed), "zset"),
        }

    def commands(self, runtime: str) -> str:
        return f"{self.prefix}commands:{runtime}"

    def context(self, runtime: str, context_id: str) -> str:
        return f"{self.prefix}context:{runtime}{SEPARATOR}{context_id}"

    def asks_of(self, caller: str) -> str:
        return f"{self.prefix}asks:{caller}"

    def push(self, name: str) -> str:
        return f"{self.prefix}push:{name}"

    def pushes_of(self, task_id: str) -> str:
        return f"{self.prefix}pushes:{task_id}"

    def sign_in(self, digest: str) -> str:
        return f"{self.prefix}sign-in:{digest}"

    def sign_ins_of(self, owner: str) -> str:
        return self.sign_in(f"of:{owner}")

    def code(self, digest: str) -> str:
        return f"{self.prefix}pairing:{digest}"

    def codes_of(self, owner: str) -> str:
        return self.code(f"of:{owner}")

    def directory(self, runtime: str, context_id: str) -> str:
        return f"{self.prefix}directory:{runtime}{SEPARATOR}{context_id}"


# Fields of the state hash that the rules never read. They sit beside a request's record.


def asked_field(request_key: str) -> str:
    """The asked update of a pending request."""
    return "d" + request_key[1:]


def runtime_of(field: str) -> str:
    """Of one of these fields."""
    return field[1:].partition(SEPARATOR)[0]


def claim_field(request_key: str) -> str:
    """The request's claim, of lifecycle/claims.py."""
    return "c" + request_key[1:]


def check_format(stream: str, stored: bytes | None) -> None:
    if stored is not None and not (stored.isdigit() and 1 <= int(stored) <= FORMAT):
        raise NewerFormat(
            f"the state of stream {stream!r} has format {stored.decode(errors='replace')!r}, and"
            f" this release reads format {FORMAT}: upgrade interrupt-bridge"
        )


def position(entry_id: str) -> tuple[int, int]:
    """A stream id in a form that can be compared."""
    milliseconds, _, number = entry_id.partition("-")
    return int(milliseconds), int(number or 0)
