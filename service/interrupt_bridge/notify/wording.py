"""What a notification says. It is a summary and a link: a person decides in the inbox."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from urllib.parse import urlencode

from interrupt_bridge.lifecycle.visible_text import shorten, spelled
from interrupt_bridge.notify.follower import Logged

LISTED = 5
# Chat services each have their own markup, and apply it even to plain text.
_ALWAYS = str.maketrans("<>`", "\u2039\u203a\u02cb")
_IN_PAIRS = {"*": "\u2217", "~": "\u223c"}
_SEQUENCES = (
    (re.compile(r"@(?=\S)"), "\uff20"),
    (re.compile(r"(?<![^\W_])_|_(?![^\W_])"), "\u02cd"),
    (re.compile(r"\]\("), "] ("),
    (re.compile(r"\|\|"), "\u2016"),
    (re.compile(r"://"), ":\u2215\u2215"),
    (re.compile(r"&(?=#?\w+;)"), "\uff06"),
)


@dataclass(frozen=True)
class Notice:
    title: str
    body: str
    link: str | None


@dataclass(frozen=True)
class Wording:
    public_url: str | None
    private: bool

    def notice(self, first: Sequence[Logged], count: int, *, reminder: bool) -> Notice:
        """For `count` prompts, of which these are the first."""
        still = "still " if reminder else ""
        if count > 1:
            title = f"{count} prompts are {still}waiting"
            lines = [f"{_who(each)}: {_what(each)}" for each in first]
            lines += [f"And {count - len(first)} more."] if count > len(first) else []
        else:
            title, lines = f"{_who(first[0])} is {still}waiting", [_what(first[0])]
        if self.private:
            title, lines = (
                f"An agent is {still}waiting" if count == 1 else title,
                ["It needs your answer."],
            )
        link = self._link(first[0] if count == 1 else None)
        return Notice(title, "\n".join([*lines, link or "Run: interrupt-bridge answer"]), link)

    def test(self) -> Notice:
        link = self._link(None)
        return Notice(
            "A test from interrupt-bridge", f"Prompts will arrive here.\n{link or ''}".strip(), link
        )

    def _link(self, one: Logged | None) -> str | None:
        if not self.public_url:
            return None
        inbox = f"{self.public_url.rstrip('/')}/inbox"
        if one is None:
            return inbox
        stream = one.update["metadata"]["bridge"]["stream"]
        query = {"request": one.interrupt["request_id"], "runtime": one.runtime, "stream": stream}
        return f"{inbox}?{urlencode(query)}"


def inert(text: str) -> str:
    """With look-alikes in place of whatever could be markup, a mention or a link."""
    text = spelled(text).translate(_ALWAYS)
    for mark, other in _IN_PAIRS.items():
        text = text.replace(mark, other) if text.count(mark) > 1 else text
    for pattern, other in _SEQUENCES:
        text = pattern.sub(other, text)
    return text


def _who(asked: Logged) -> str:
    project = PurePosixPath(asked.interrupt["details"].get("directory", "")).name
    return inert(shorten(asked.runtime, 60) + (f" in {shorten(project, 60)}" if project else ""))


def _what(asked: Logged) -> str:
    return inert(asked.interrupt["details"]["display_message"].partition("\n")[0])
