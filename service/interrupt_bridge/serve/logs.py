"""JSON log lines. They hold ids, counts and causes, and never what a prompt says."""

import asyncio
import json
import logging
import os
import select
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from logging.handlers import QueueHandler, QueueListener
from queue import Full, Queue
from threading import Thread

MAX_WAITING_LINES = 10_000
EXIT_SECONDS = 0.5
STDERR = 2

_STANDARD = {*logging.makeLogRecord({}).__dict__, "message", "color_message"}


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.name == "asyncio":  # Its further lines hold a failed task's exception or result.
            line["message"] = line["message"].partition("\n")[0].partition("(")[0]
        line |= {name: value for name, value in vars(record).items() if name not in _STANDARD}
        if record.exc_info and (error := record.exc_info[1]):
            # Where it happened, without its message: that could quote a prompt.
            frames = traceback.extract_tb(error.__traceback__)
            line["error"] = type(error).__name__
            line["trace"] = " > ".join(f"{frame.filename}:{frame.lineno}" for frame in frames)
        return json.dumps(line, default=_as_text)


def _as_text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _is_news(record: logging.LogRecord) -> bool:
    """Uvicorn logs each request that a stop cuts short as a crash."""
    return not (record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError))


class _Dropping(QueueHandler):
    """What does not fit is counted, and the next line that does is preceded by the count."""

    dropped = 0

    def enqueue(self, record: logging.LogRecord) -> None:
        try:
            if self.dropped:
                gap = f"{self.dropped:,} lines are left out, since nothing was reading the log"
                notice = logging.LogRecord(__name__, logging.WARNING, "", 0, gap, None, None)
                self.queue.put_nowait(self.prepare(notice))
                self.dropped = 0
            self.queue.put_nowait(record)
        except Full:
            self.dropped += 1


class _Writer(QueueListener):
    def handle(self, record: logging.LogRecord) -> None:
        with suppress(OSError):
            write_all(STDERR, f"{record.msg}\n".encode())


def write_all(descriptor: int, data: bytes) -> None:
    """For a thread. Blocked in a file object, it would hold a lock that Python needs to exit."""
    while data:
        try:
            data = data[os.write(descriptor, data) :]
        except BlockingIOError:  # Another program that shares it has made it non-blocking.
            select.select([], [descriptor], [])


@contextmanager
def written(level: str) -> Iterator[None]:
    """Log through a thread, so that a reader that has stopped holds nothing up."""
    lines: Queue[logging.LogRecord] = Queue(MAX_WAITING_LINES)
    handler = _Dropping(lines)
    handler.setFormatter(JsonFormatter())
    # Libraries log URLs and payloads at their lower levels.
    logging.basicConfig(level=logging.ERROR, handlers=[handler], force=True)
    logging.getLogger("interrupt_bridge").setLevel(level.upper())
    logging.getLogger("uvicorn.error").addFilter(_is_news)
    _Writer(lines).start()
    try:
        yield
    finally:
        # The listener's own `stop` would wait for ever.
        draining = Thread(target=lines.join, daemon=True)
        draining.start()
        draining.join(EXIT_SECONDS)
