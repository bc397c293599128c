"""`session/request_permission`. An option is chosen by its kind, and never by its place."""

from dataclasses import replace

from interrupt_bridge.agents.acp import always, file_changes
from interrupt_bridge.agents.acp.tool_calls import ToolCall
from interrupt_bridge.agents.kit.held import EXPIRED, Decision
from interrupt_bridge.agents.kit.json_fields import Json, member, objects, text
from interrupt_bridge.agents.kit.offer import Offer, Unfit, distinct
from interrupt_bridge.events.builders import Permission, Questions
from interrupt_contracts.events import Option, Question, Reply

CANCELLED: Json = {"outcome": {"outcome": "cancelled"}}
KINDS: dict[str, Reply] = {"allow_once": "once", "allow_always": "always", "reject_once": "reject"}
MAX_OPTIONS = 100


class PermissionOffer(Offer):
    def __init__(
        self, params: Json, call: ToolCall, directory: str | None, agent: str = ""
    ) -> None:
        """`agent` is from `modes.family`. If `needs_disk`, `ask` is whole after `read_disk`."""
        self._options = options = objects(params, "options")
        if len(options) > MAX_OPTIONS:
            raise Unfit(f"it has more than {MAX_OPTIONS} options")
        ids = [option.get("optionId") for option in options]
        if not all(isinstance(each, str) for each in ids) or len(set(ids)) < len(ids):
            raise Unfit("its options do not each have an id of their own")
        self._directory = directory
        self._changes, self._plan = file_changes.changes_of(call), file_changes.plan_path(call)
        self._first_seen: dict[str, int] = {}
        self._read = file_changes.paths_read(call)
        has_question = "question" in member(call.known, "rawInput")
        self.is_reasonix_question = has_question and text(call.known, "toolCallId")[:4] == "ask-"
        names_a_file = bool(self._changes or self._plan or self._read)
        self.needs_disk = names_a_file and not self.is_reasonix_question
        kind = "switch_mode" if self._plan else text(call.known, "kind")
        self._scopes = {
            each["optionId"]: scope
            for each in options
            if each.get("kind") == "allow_always"
            and (scope := always.scope(agent, kind, text(each, "name")))
        }
        self._only: dict[Reply, Json] = {}
        """The replies for which there is exactly one option."""
        for option_kind, reply in KINDS.items():
            if len(candidates := self._of_kind(option_kind)) == 1:
                self._only[reply] = candidates[0]
        self._labels: dict[str, Json] = {}
        """Where it is shown as a question: each label's option."""
        allowing = self._of_kind("allow_once", "allow_always")
        if not allowing:
            raise Unfit("none of its options allows anything")
        if not (self._of_kind("allow_once") or "always" in self._only):
            raise Unfit("it can be allowed only for good, and in several ways")
        if self.is_reasonix_question:
            self.ask = self._as_question(call, allowing)
        else:
            paths = (path for each in self._changes for path in (each.path, each.to) if path)
            changed = list(dict.fromkeys(paths))
            self._permission = call.as_permission(directory, changed)
            self._present(self._permission)

    async def read_disk(self) -> None:
        """Each call makes `ask` anew."""
        ask, directory = self._permission, self._permission.directory or self._directory
        if self._changes:
            ask = await file_changes.with_changes(ask, self._changes, directory, self._first_seen)
        if self._read:
            ask = await file_changes.with_links(ask, self._read, directory)
        if self._plan:
            ask = await file_changes.with_plan(ask, self._plan, directory)
        self._present(ask)

    def mode_chosen(self, decision: Decision) -> str | None:
        """The mode that the person was told this decision would switch to."""
        scope = self._scopes.get((self._chosen(decision) or {}).get("optionId"))
        return scope.mode if scope else None

    def result(self, decision: Decision) -> Json:
        if (chosen := self._chosen(decision)) is None:
            return CANCELLED
        return {"outcome": {"outcome": "selected", "optionId": chosen["optionId"]}}

    def decision(self, result: Json, ours: Decision | None = None) -> Decision:
        outcome = member(result, "outcome")
        picked = outcome.get("optionId") if outcome.get("outcome") == "selected" else None
        option = next((each for each in self._options if each["optionId"] == picked), None)
        if option is None:
            return EXPIRED
        if text(option, "kind").startswith("reject"):
            return Decision("reject")
        if self._labels:
            labels = [label for label, each in self._labels.items() if each is option]
            return Decision(answers=[labels or [text(option, "name")]])
        return Decision(KINDS.get(text(option, "kind")))

    def _chosen(self, decision: Decision) -> Json | None:
        if decision.answers:
            return self._labels.get(next(iter(decision.answers[0]), ""))
        return self._only.get(decision.reply or "reject")

    def _present(self, permission: Permission) -> None:
        if len(once := self._of_kind("allow_once")) > 1:
            self.ask = self._as_choice(permission, once)
            return
        means, rules = None, []
        if lasting := self._only.get("always"):
            scope = self._scopes[lasting["optionId"]]
            means = f'{scope.words} The agent calls it "{text(lasting, "name")}".'
            rules = [f"{program} *" for program in scope.programs]
        # Without one option that rejects, a rejection is the outcome `cancelled`.
        replies = list(dict.fromkeys([*self._only, "reject"]))
        self.ask = replace(permission, replies=replies, always=rules, always_means=means)

    def _of_kind(self, *kinds: str) -> list[Json]:
        """Of the options that may be offered."""
        return [
            option
            for option in self._options
            if option.get("kind") in kinds
            and (option["kind"] != "allow_always" or option["optionId"] in self._scopes)
        ]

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
        """Several options allow it once, in ways that only their names tell apart.

        None that lasts is listed, since a policy could not tell that answer from the others.
        """
        what = permission.command or ", ".join(permission.patterns)
        choices = [(text(each, "name"), "Allows it once") for each in allowing]
        question = self._question(f"Allow {permission.name}: {what}", "", choices, allowing)
        # A question has no fields for these, and a policy reads the first two.
        facts = {"(tool)": permission.name, "(command)": permission.command}
        facts["(diff)"] = permission.diff
        shown = dict(permission.input or {}) | {k: v for k, v in facts.items() if v}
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
