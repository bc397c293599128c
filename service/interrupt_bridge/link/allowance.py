"""What one machine's token may ask of a gateway. Each limit lies well above real use."""

import asyncio
from dataclasses import dataclass, field
from time import monotonic

from interrupt_bridge.agents.kit.json_limits import count_values

KIB, MIB = 1024, 1024 * 1024
MOST_LINKS = 100
MOST_NAMES, NAME_SECONDS = 200, 86400
"""Each runtime name may leave a declaration behind, which every listing reads."""
MAX_NAME_LENGTH = 500
"""It leaves room for a number, as in NAME~2."""
MOST_OPEN = 1000
"""A runtime's open prompts and tasks together."""
MOST_QUEUED_BYTES = 64 * MIB
"""The size of a token's events that may wait in the gateway for Redis."""
BYTES_A_FRAME = BYTES_AN_EVENT = 512
BYTES_A_VALUE = 32
"""What these count for beside their text. Parsing takes its time by values, and not by bytes."""
BYTES_A_PROMPT = 2 * KIB


@dataclass
class Bucket:
    size: float
    per_second: float
    _used: float = 0.0
    _at: float = field(default_factory=monotonic)

    def lacks(self, amount: float) -> float:
        """For how many seconds so much would not fit."""
        now = monotonic()
        self._used, self._at = max(self._used - (now - self._at) * self.per_second, 0), now
        return max(self._used + amount - self.size, 0) / self.per_second

    def take(self, amount: float) -> None:
        self.lacks(0)
        self._used += amount


@dataclass
class Allowance:
    """It outlives the token's links, or a new link would start afresh."""

    links: int = 0
    queued_bytes: int = 0
    traffic: Bucket = field(default_factory=lambda: Bucket(48 * MIB, 128 * KIB))
    pace: Bucket = field(default_factory=lambda: Bucket(1000, 250))
    """Frames and events. It spreads a burst out, so that other machines are served in between."""
    prompts: Bucket = field(default_factory=lambda: Bucket(32 * MIB, 32 * MIB / 86400))
    """They stay in the history, where they could push out other machines' records."""
    _names: dict[str, float] = field(default_factory=dict)

    @property
    def is_as_new(self) -> bool:
        buckets = self.traffic, self.pace, self.prompts
        in_use = self.links or any(bucket.lacks(bucket.size) for bucket in buckets)
        return not in_use and all(monotonic() - at >= NAME_SECONDS for at in self._names.values())

    def may_take(self, name: str) -> bool:
        now = monotonic()
        self._names = {each: at for each, at in self._names.items() if now - at < NAME_SECONDS}
        if name in self._names or len(self._names) < MOST_NAMES:
            self._names[name] = now
        return name in self._names

    async def pay_for(self, frame: bytes) -> None:
        """Waiting here leaves the socket unread, which holds up this machine alone."""
        values = count_values(frame)
        cost = len(frame) + BYTES_A_FRAME + BYTES_A_VALUE * min(values, MIB)
        await self._wait(self.traffic, cost)
        await self._wait(self.pace, 1)

    async def pay_for_event(self) -> None:
        self.traffic.take(BYTES_AN_EVENT)
        await self._wait(self.pace, 1)

    async def until_half_free(self) -> None:
        """A machine that waits this long for `stored` slows down before `pay_for` has to wait.

        A socket that is left unread would pass neither replies nor pings, and so be cut.
        """
        while seconds := self.traffic.lacks(self.traffic.size / 2):
            await asyncio.sleep(seconds)

    async def _wait(self, bucket: Bucket, amount: float) -> None:
        seconds = bucket.lacks(min(amount, bucket.size))
        bucket.take(amount)
        if seconds:
            await asyncio.sleep(seconds)
