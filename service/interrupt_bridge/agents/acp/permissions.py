"""`session/request_permission`. An option is chosen by its kind, and never by its place."""

from dataclasses import replace

from interrupt_bridge.event_builders import Permission, Questions
from interrupt_bridge.runtimes.acp.tool_calls import ToolCall
from interrupt_bridge.runtimes.held import EXPIRED, Decision
from interrupt_bridge.runtimes.json_fields import Json, member, objects, text
from interrupt_bridge.runtimes.offer import Offer, Unfit, distinct
from interrupt_contracts.events import Option, Question, Reply

CANCELLED: Json = {"outcome": {"outcome": "cancelled"}}
KINDS: dict[str, Reply] = {"allow_once": "once", "allow_always": "always", "reject_once": "reject"}


class PermissionOffer(Offer):
    def __init__(self, params: Json, call: ToolCall, directory: str | None) -> None:
        self._options = options = objects(params, "options")
        ids = [option.get("optionId") for option in options]
        if not all(isinstance(each, str) for each in ids) or len(set(ids)) < len(ids):
            raise Unfit("its options do not each have an id of their own")
        self._only: dict[Reply, Json] = {}
        """The replies for which there is exactly one option."""
        for kind, reply in KINDS.items():
            if len(found := self._of_kind(kind)) == 1:
                self._only[reply] = found[0]
        self._labels: dict[str, Json] = {}
        """Where it is shown as a question: each label's option."""
        self.is_reasonix_question = "question" in member(call.known, "rawInput") and text(
            call.known, "toolCallId"
        ).startswith("ask-")
        allowing = self._of_kind("allow_once", "allow_always")
        if not allowing:
            raise Unfit("none of its options allows anything")
        if self.is_reasonix_question:
            self.ask = self._as_question(call, allowing)
        elif len(self._of_kind("allow_once")) > 1 or self._only.keys() <= {"reject"}:
            self.ask = self._as_choice(call.as_permission(directory), allowing)
        else:
            always = self._only.get("always")
            self.ask = replace(
                call.as_permission(directory),
                # Without one option that rejects, a rejection is the outcome `cancelled`.
                replies=list(dict.fromkeys([*self._only, "reject"])),
                always_means=(text(always, "name") or "The agent does not say") if always else None,
            )

    def result(self, decision: Decision) -> Json:
        if decision.answers:
            chosen = self._labels.get(next(iter(decision.answers[0]), ""))
        else:
            chosen = self._only.get(decision.reply or "reject")
        if chosen is None:
            return CANCELLED
        return {"outcome": {"outcome": "selected", "optionId": chosen["optionId"]}}

    def decision(self, result: Json) -> Decision:
        outcome = member(result, "outcome")
        picked = outcome.get("optionId") if outcome.get("outcome") == "selected" else None
        option = next((each for each in self._options if each["optionId"] == picked), None)
        if option is None:
            return EXPIRED
        if text(option, "kind").startswith("reject"):
            return Decision("reject")
        if self._labels:
            return Decision(answers=[[k for k, each in self._labels.items() if each is option]])
        return Decision(KINDS.get(text(option, "kind")))

    def _of_kind(self, *kinds: str) -> list[Json]:
        return [option for option in self._options if option.get("kind") in kinds]

    def _as_question(self, call: ToolCall, allowing: list[Json]) -> Questions:
        raw = member(call.known, "rawInput")
        choices = [(text(each, "name"), "") for each in allowing]
        for number, option in enumerate(allowing):
            # An option's name joins its label and its description.
            for each in objects(raw, "options"):
                label, about = text(each, "Label"), text(each, "Description")
                if text(option, "name") in (label, f"{label} - {about}"):
                    choices[number] = label, about
        return Questions([self._question(text(raw, "question"), call.words, choices, allowing)])

    def _as_choice(self, permission: Permission, allowing: list[Json]) -> Questions:
        """Several options allow it, in ways that only their names tell apart."""
        what = permission.command or ", ".join(permission.patterns)
        lasting = {"allow_once": "Allows it once", "allow_always": "Allows it from now on"}
        choices = [(text(each, "name"), lasting[each["kind"]]) for each in allowing]
        question = self._question(f"Allow {permission.name}: {what}", "", choices, allowing)
        shown = dict(permission.input or {}) | (
            {"(diff)": permission.diff} if permission.diff else {}
        )
        return Questions(
            [question], shown, permission.files, permission.directory, permission.input_unknown
        )

    def _question(
        self, question: str, header: str, choices: list[tuple[str, str]], options: list[Json]
    ) -> Question:
        labels = distinct(label for label, _ in choices)
        self._labels = dict(zip(labels, options, strict=True))
        listed = [
            Option(label=name, description=about)
            for name, (_, about) in zip(labels, choices, strict=True)
        ]
        return Question(question=question, header=header, options=listed, custom=False)
