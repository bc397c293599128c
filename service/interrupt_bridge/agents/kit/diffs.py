"""A unified diff, for agents that give only the old and the new text."""

from difflib import unified_diff

from interrupt_bridge.lifecycle.details import MAX_DIFF_BYTES

MAX_MATCHED_LINES = 2000
"""Matching lines is quadratic. A longer change is shown as all out, then all in."""
MAX_LISTED_LINES = 100_000
"""Beyond this, even a list of the lines takes too much memory and time."""
CONTEXT = 3


def unified(path: str, old: str | None, new: str | None) -> str:
    """None stands for a file that does not exist."""
    names = header(*(path if text is not None else "/dev/null" for text in (old, new)))
    if sum((text or "").count("\n") for text in (old, new)) > MAX_LISTED_LINES:
        (out, removed), (put, added) = _marked("-", old), _marked("+", new)
        return f"{names}@@ -{min(out, 1)},{out} +{min(put, 1)},{put} @@\n{removed}{added}"
    # A fragment of a file has no line end, and that is no part of the change.
    ragged = any(text and text.endswith("\n") for text in (old, new))
    before, after = _lines(old, ragged), _lines(new, ragged)
    first = max(_alike(before, after) - CONTEXT, 0)
    before, after = before[first:], after[first:]
    if last := max(_alike(before[::-1], after[::-1]) - CONTEXT, 0):
        before, after = before[:-last], after[:-last]
    if min(len(before), len(after)) and len(before) + len(after) <= MAX_MATCHED_LINES:
        body = [_shifted(line, first) for line in list(unified_diff(before, after))[2:]]
    else:
        body = [
            f"@@ -{first + bool(before)},{len(before)} +{first + bool(after)},{len(after)} @@\n"
        ]
        body += [*(f"-{line}" for line in before), *(f"+{line}" for line in after)]
    return names + "".join(body)


def header(old_path: str, new_path: str) -> str:
    return "--- {}\n+++ {}\n".format(*(path.replace("\n", "\\n") for path in (old_path, new_path)))


def is_shown_whole(diff: str) -> bool:
    """If not, a prompt should keep the call's arguments too, which have more room."""
    return len(diff.encode(errors="surrogatepass")) <= MAX_DIFF_BYTES


def _marked(mark: str, text: str | None) -> tuple[int, str]:
    """How many lines it has, and those lines with the mark before each."""
    if not text:
        return 0, ""
    lines = text.removesuffix("\n")
    return lines.count("\n") + 1, mark + lines.replace("\n", f"\n{mark}") + "\n"


def _lines(text: str | None, ragged: bool) -> list[str]:
    """Split at LF alone, so that no other separator is lost from view."""
    *whole, rest = (text or "").split("\n")
    lines = [f"{line}\n" for line in whole]
    mark = "\\ No newline at end of file\n" if ragged else ""
    return [*lines, f"{rest}\n{mark}"] if rest else lines


def _alike(one: list[str], other: list[str]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((n for n, (a, b) in pairs if a != b), min(len(one), len(other)))


def _shifted(line: str, lines: int) -> str:
    if not line.startswith("@@"):
        return line
    spans = (span[1:].partition(",") for span in line.split()[1:3])
    return "@@ -{} +{} @@\n".format(*(f"{int(at) + lines}{comma}{n}" for at, comma, n in spans))
