"""Lengths of time as people write them."""

import re

_UNITS = {
    name: seconds
    for seconds, names in (
        (0.001, "ms"),
        (1, "s sec secs second seconds"),
        (60, "m min mins minute minutes"),
        (3600, "h hr hrs hour hours"),
        (86400, "d day days"),
        (7 * 86400, "w week weeks"),
    )
    for name in names.split()
}
_PART = re.compile(r"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)\s*([a-z]+)\s*")
_LONGEST_DAYS = 3650
_LONGEST_TEXT = 100


def parse_duration(value: str | float) -> float:
    """The seconds in `90`, `15m` or `1h 30m`. A `ValueError` says what is wrong with it."""
    if len(str(value)) > _LONGEST_TEXT:
        raise ValueError(f"a duration has at most {_LONGEST_TEXT} characters")
    try:
        seconds = float(value)
    except ValueError:
        seconds = _with_units(str(value))
    if not 0 < seconds <= _LONGEST_DAYS * _UNITS["d"]:
        raise ValueError(f"give a duration above 0 and at most {_LONGEST_DAYS}d")
    return seconds


def format_duration(seconds: float) -> str:
    """The form with the largest unit that leaves no remainder."""
    unit = next((unit for unit in "dhm" if seconds % _UNITS[unit] == 0), "s")
    return f"{seconds / _UNITS[unit]:g}{unit}"


def _with_units(text: str) -> float:
    if re.search(r"(?<![A-Za-z])M[Ss]?(?![A-Za-z])", text):
        raise ValueError(
            f"{text!r} is no clear duration: M could be months. Write 180d, or 6m for minutes"
        )
    typed = text.strip().lower()
    parts = _PART.findall(typed)
    if not parts or _PART.sub("", typed) or any(unit not in _UNITS for _, unit in parts):
        raise ValueError(
            f"{text!r} is not a duration: give seconds, or a form such as 90s, 15m, 1h30m or 30d"
        )
    return sum(float(number) * _UNITS[unit] for number, unit in parts)
