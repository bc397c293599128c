"""The W3C `traceparent` that a producer has given an entry."""

import re

from faststream.redis.parser import BinaryMessageFormatV1

# A later version may add parts, which the specification says to leave out.
_VALID = re.compile(
    r"(?!ff)[0-9a-f]{2}(-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2})(-.*)?"
)


def traceparent(fields: dict[bytes, bytes]) -> str | None:
    """From its own field, or from a FastStream producer's headers. A wrong one counts as none."""
    if in_field := fields.get(b"traceparent"):
        text = in_field.decode(errors="replace")
    elif b"__data__" in fields:
        headers = BinaryMessageFormatV1.parse(fields[b"__data__"])[1]
        text = str(headers.get("traceparent")) if isinstance(headers, dict) else ""
    else:
        return None
    valid = _VALID.fullmatch(text.strip().lower())
    return valid and "00" + valid[1]
