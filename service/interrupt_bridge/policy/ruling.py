"""What a policy says of one prompt. `reject` beats `require`, which beats `allow`."""

from collections.abc import Sequence
from dataclasses import dataclass

from interrupt_bridge.policy.entry import Entry, Then
from interrupt_bridge.policy.matching import Subject
from interrupt_contracts.events import Reply
from interrupt_contracts.updates import Details


@dataclass(frozen=True)
class Ruling:
    then: Then | None = None
    entries: Sequence[Entry] = ()
    """Each `require` that matches, since all of them hold. Otherwise the first that matches."""
    reply: Reply | None = None
    """The policy's own answer, if the prompt takes it."""
    bars_always: Entry | None = None
    """An entry that does not match, and which the reply `always` could get around."""

    @property
    def needs_requester(self) -> bool:
        return any(entry.four_eyes for entry in self.entries)

    def refusal(self, reply: Reply | None, name: str | None, requester: str | None) -> str | None:
        """Why this answer is not taken. `name` is verified, and a question's `reply` is None."""
        if reply == "reject":
            return None
        if self.then == "reject":
            return self.text(requester)
        if self.then == "require":
            if not name:
                return f"{self.text(requester)} Answer through a gateway, with your own token."
            if not all(_accepts(entry, name, requester) for entry in self.entries):
                return self.text(requester)
            if reply == "always":
                return f"Policy {self.entries[0].name!r} takes once, and never always."
        if reply == "always" and self.bars_always:
            return _why_not_always(self.bars_always)
        return None

    def text(self, requester: str | None) -> str:
        if not self.entries:
            return _why_not_always(self.bars_always) if self.bars_always else ""
        return " ".join(_sentence(entry, requester) for entry in self.entries)


def rule(entries: Sequence[Entry], runtime: str, kind: str, details: Details) -> Ruling:
    subject = Subject(runtime, kind, details)
    guards = [entry for entry in entries if entry.then != "allow"]
    stopping = [entry for entry in guards if subject.is_stopped_by(entry)]

    def takes(reply: Reply) -> bool:
        return not details.answer_in and (details.replies is None or reply in details.replies)

    if rejecting := [entry for entry in stopping if entry.then == "reject"]:
        return Ruling("reject", rejecting[:1], "reject" if takes("reject") else None)
    if stopping:
        return Ruling("require", stopping)
    barring = None
    if kind == "permission" and takes("always"):
        barring = next(filter(subject.always_may_pass, guards), None)
    for entry in entries if takes("once") else ():
        if entry.then == "allow" and subject.is_allowed_by(entry):
            return Ruling("allow", [entry], "once", barring)
    return Ruling(bars_always=barring)


def _accepts(entry: Entry, name: str, requester: str | None) -> bool:
    if entry.four_eyes and requester and requester.casefold() == name.casefold():
        return False
    return not entry.approvers or name in entry.approvers


def _sentence(entry: Entry, requester: str | None) -> str:
    message = f" {entry.message}" if entry.message else ""
    if entry.then != "require":
        return f"Policy {entry.name!r} {entry.then}s this.{message}"
    names = [name for name in entry.approvers if _accepts(entry, name, requester)]
    who = "only " + " or ".join(names) if names else "nobody"
    if not entry.approvers:
        who = "anyone with a named token"
    but = ""
    if entry.four_eyes:
        but = f", and not {requester}, who began the task" if requester else ""
        but = but or " (who began the task is not known)"
    return f"Policy {entry.name!r}: {who} may approve{but}.{message}"


def _why_not_always(entry: Entry) -> str:
    return f"Always is not taken here, since the agent could then get past policy {entry.name!r}."
