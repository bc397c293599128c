"""JSON log lines. They hold ids, counts and causes, and never what a prompt says."""

import asyncio
import json
import logging
import sys
import traceback
from datetime import UTC, datetime

_STANDARD = {*logging.makeLogRecord({}).__dict__, "message", "color_message"}


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        line |= {name: value for name, value in vars(record).items() if name not in _STANDARD}
        if record.exc_info and (error := record.exc_info[1]):
            # Where it happened, without its message: that could quote a prompt.
            frames = traceback.extract_tb(error.__traceback__)
            line["error"] = type(error).__name__
            line["trace"] = " > ".join(f"{frame.filename}:{frame.lineno}" for frame in frames)
        return json.dumps(line, default=_as_text)


def _as_text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def warning_line(message: str) -> str:
    """For where a logger cannot be called."""
    record = logging.LogRecord(__name__, logging.WARNING, "", 0, message, None, None)
    return JsonFormatter().format(record)


def _is_news(record: logging.LogRecord) -> bool:
    """Uvicorn logs each request that a stop cuts short as a crash."""
    return not (record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError))


def configure(level: str) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(JsonFormatter())
    # Libraries log URLs and payloads at their lower levels.
    logging.basicConfig(level=logging.ERROR, handlers=[handler], force=True)
    logging.getLogger("interrupt_bridge").setLevel(level.upper())
    logging.getLogger("uvicorn.error").addFilter(_is_news)
