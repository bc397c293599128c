"""What a notification says. It passes a third party, so the rest is read in the inbox."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from urllib.parse import quote, urlencode

from interrupt_bridge.display.visible_text import shorten, spelled
from interrupt_bridge.notify.follower import Logged
from interrupt_bridge.notify.inert import inert
from interrupt_bridge.notify.news import LISTED, Ending, Waiting
from interrupt_bridge.notify.notice import TEST, WIDTHS, Notice
from interrupt_contracts.commands import LeftOpen

# A producer may put anything where the tool belongs, such as a command or a path.
_TOOL_NAME = re.compile(r"[\w-]{1,64}")


@dataclass(frozen=True)
class Wording:
    public_url: str | None
    private: bool
    details: bool
    encrypted: bool = False
    """For Web Push: no service reads it, and nothing takes it for markup."""

    def waiting(self, first: Sequence[Waiting], count: int, *, reminder: bool) -> Notice:
        """For `count` prompts, of which these are the first."""
        still, links = "still " if reminder else "", self._inbox()
        entries = [
            (self._who(each.asked.runtime, each.project), self._ask(each.asked)) for each in first
        ]
        if count > 1:
            title = f"{count} prompts are {still}waiting"
        else:
            title = f"{self._named(entries[0][0])} is {still}waiting"
            links = [*(f"{inbox}?{_query(first[0].asked)}" for inbox in links), *links]
        here = count > len(first) or not all(_in_terminal(each.asked) for each in first)
        advice = "Run: interrupt-bridge answer" if here else ""
        return self._notice(title, entries, count, "It needs your answer.", links, advice)

    def ended(self, endings: Sequence[Ending]) -> Notice:
        count, failed = len(endings), sum(each.failed for each in endings)
        entries = [(self._who(e.runtime, e.project), self._outcome(e)) for e in endings[:LISTED]]
        verb, links = "failed" if failed else "finished", self._inbox()
        if count == 1:
            title = f"{self._named(entries[0][0])} has {verb}"
            if self.encrypted or not self.private:
                links = [*(f"{inbox}#sessions?{_session(endings[0])}" for inbox in links), *links]
        elif failed in (0, count):
            title = f"{count} tasks have {verb}"
        else:
            title = f"{count} tasks have ended: {failed} failed, {count - failed} finished"
        return self._notice(title, entries, count, "The work has ended.", links, "")

    def offline(self, runtimes: Mapping[str, LeftOpen]) -> Notice:
        count, listed = len(runtimes), list(runtimes.items())[:LISTED]
        if count == 1:
            ((name, left),) = listed
            doing = "" if self.private else f", and was {self._doing(left)}"
            title = f"{self._named(self._who(name, None))} is offline{doing}"
            entries = [(name, self._left_summary(left) or _left_count(left))]
        else:
            title = f"{count} agents are offline"
            entries = [
                (
                    self._who(name, None),
                    f"It was {self._doing(left)}. {self._left_summary(left)}".strip(),
                )
                for name, left in listed
            ]
        advice = "Run: interrupt-bridge status"
        return self._notice(title, entries, count, "Work was left open.", self._inbox(), advice)

    def test(self) -> Notice:
        return replace(TEST, links=self._inbox())

    def _notice(
        self,
        title: str,
        entries: list[tuple[str, str]],
        count: int,
        in_private: str,
        links: list[str],
        advice: str,
    ) -> Notice:
        """Each entry is an agent, and what is said of it."""
        if self.private:
            return Notice(title, [in_private], 0, links, advice)
        lines = [what if count == 1 else f"{who}: {what}" for who, what in entries]
        return Notice(title, lines, count - len(lines), links, advice)

    def _text(self, words: str) -> str:
        return spelled(words) if self.encrypted else inert(words)

    def _named(self, who: str) -> str:
        return "An agent" if self.private else who

    def _inbox(self) -> list[str]:
        return [f"{self.public_url.rstrip('/')}/inbox"] if self.public_url else []

    def _ask(self, asked: Logged) -> str:
        details = asked.interrupt["details"]
        if self.details:
            what = self._excerpt(details["display_message"].partition("\n")[0])
        elif asked.interrupt["type"] == "question":
            what = "It has a question."
        elif tool := self._tool(details.get("permission")):
            what = f"It asks to use {tool}."
        else:
            what = "It asks for permission."
        return f"Answer in its terminal. {what}" if _in_terminal(asked) else what

    def _outcome(self, ending: Ending) -> str:
        if self.details and (words := self._excerpt(ending.words)):
            return f"Failed: {words}" if ending.failed else words
        return "Its task failed." if ending.failed else "Its task is done."

    def _left_summary(self, left: LeftOpen) -> str:
        return (
            self._excerpt(left.first_prompts[0].summary)
            if self.details and left.first_prompts
            else ""
        )

    def _who(self, runtime: str, directory: str | None) -> str:
        project = PurePosixPath(directory or "").name
        where = f" in {shorten(project, 60)}" if project else ""
        return self._text(shorten(runtime, 60) + where)

    def _tool(self, name: str | None) -> str | None:
        return self._text(name) if name and _TOOL_NAME.fullmatch(name) else None

    def _excerpt(self, text: str) -> str:
        return self._text(re.sub(r"\s*\n\s*", " ", shorten(text.strip(), WIDTHS[0])))

    def _doing(self, left: LeftOpen) -> str:
        if left.prompts > 1:
            return f"waiting for {left.prompts} answers"
        if not left.first_prompts:
            return "working"
        prompt = left.first_prompts[0]
        if prompt.type == "question":
            return "waiting for an answer to a question"
        tool = self._tool(prompt.permission)
        return f"waiting for permission to use {tool}" if tool else "waiting for permission"


def _left_count(left: LeftOpen) -> str:
    return "It had a task open." if left.tasks == 1 else f"It had {left.tasks} tasks open."


def _in_terminal(asked: Logged) -> bool:
    return bool(asked.interrupt["details"].get("answer_in") == "terminal")


def _query(asked: Logged) -> str:
    stream = asked.update["metadata"]["bridge"]["stream"]
    names = {"request": asked.interrupt["request_id"], "runtime": asked.runtime, "stream": stream}
    return urlencode(names, quote_via=quote)


def _session(ending: Ending) -> str:
    names = {"runtime": ending.runtime, "session_id": ending.session_id, "stream": ending.stream}
    return urlencode(names, quote_via=quote)
