"""What a request's JSON may hold. It is checked before protobuf or a model spends time on it."""

import sys

MAX_VALUES = 5000
MAX_DEPTH = 32


def problem(body: object) -> str | None:
    """Why this parsed JSON is refused, if it is. It quotes nothing of it."""
    level, count = [body], 1
    for _ in range(MAX_DEPTH + 1):
        inner: list[object] = []
        for value in level:
            if isinstance(value, dict | list):
                if (count := count + len(value)) > MAX_VALUES:
                    return f"a request holds at most {MAX_VALUES:,} JSON values"
                inner += [*value, *value.values()] if isinstance(value, dict) else value
            elif isinstance(value, str) and not _is_unicode(value):
                return "a string holds half of a surrogate pair"
            elif isinstance(value, int | float) and not abs(value) <= sys.float_info.max:
                return "a number is NaN, infinite or too large for a double"
        if not (level := inner):
            return None
    return f"a request is nested at most {MAX_DEPTH} deep"


def _is_unicode(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True
