import asyncio
import inspect
import time
from contextlib import aclosing


def until(condition, timeout=30):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {_describe(condition)}"
        time.sleep(0.02)
    return value


async def eventually(condition, timeout=30):
    """`until` for async tests. The condition may be async too."""
    deadline = time.monotonic() + timeout
    while True:
        value = condition()
        if value := await value if inspect.isawaitable(value) else value:
            return value
        assert time.monotonic() < deadline, f"timed out waiting for {_describe(condition)}"
        await asyncio.sleep(0.02)


def _describe(condition):
    try:
        return inspect.getsource(condition).strip()
    except (OSError, TypeError):
        return repr(condition)


async def take(updates, count):
    async with asyncio.timeout(30), aclosing(updates):
        return [await anext(updates) for _ in range(count)]
