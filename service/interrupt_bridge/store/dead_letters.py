"""Dead letters: the original fields, beside the bridge's `reason`, `entry` and `truncated`."""

from dataclasses import dataclass

from interrupt_bridge.lifecycle.event import MAX_ENTRY_BYTES

KEPT_BYTES = 64 * 1024
MAX_FIELDS = 1000
OWN_FIELDS = (b"reason", b"entry", b"truncated")
# Goes before an original field's name where that would be taken for one of ours.
ESCAPE = b"original."


@dataclass(frozen=True)
class DeadLetter:
    id: str
    reason: str
    entry: str
    """Its id in the input stream."""
    fields: dict[bytes, bytes]
    truncated: bool


def to_fields(entry: str, fields: dict[bytes, bytes], reason: str) -> list[bytes]:
    result = [b"reason", reason.encode(errors="replace"), b"entry", entry.encode()]
    size = sum(map(len, fields)) + sum(map(len, fields.values()))
    kept = list(fields.items())
    if size > MAX_ENTRY_BYTES or len(kept) > MAX_FIELDS:
        result += (b"truncated", str(size).encode())
        kept = [(name[:256], value[:KEPT_BYTES]) for name, value in kept[:16]]
    for name, value in kept:
        result += (ESCAPE + name if name in OWN_FIELDS or name.startswith(ESCAPE) else name, value)
    return result


def from_fields(letter_id: bytes, stored: dict[bytes, bytes]) -> DeadLetter:
    reason, entry, truncated = (stored.get(n, b"").decode(errors="replace") for n in OWN_FIELDS)
    fields = {n.removeprefix(ESCAPE): value for n, value in stored.items() if n not in OWN_FIELDS}
    return DeadLetter(letter_id.decode(), reason, entry, fields, bool(truncated))
