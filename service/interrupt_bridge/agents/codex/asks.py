"""What each of Codex's requests asks of a person, its replies, and what shows the decision."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace

from interrupt_bridge.event_builders import Ask, Permission, Questions
from interrupt_bridge.runtimes import diffs
from interrupt_bridge.runtimes.forms import FormOffer
from interrupt_bridge.runtimes.held import UNKNOWN, Decision
from interrupt_bridge.runtimes.json_fields import Json, member, objects, text
from interrupt_bridge.runtimes.offer import Unfit
from interrupt_contracts.events import FileChange, Option, Question

RAN, DECLINED = Decision("once"), Decision("reject")
BOOKKEEPING = ("threadId", "turnId", "itemId", "approvalId", "startedAtMs")
COMMAND_CHOICES = (
    "availableDecisions",
    "proposedExecpolicyAmendment",
    "proposedNetworkPolicyAmendments",
)
MCP_REFUSALS = ("user rejected MCP tool call", "user cancelled MCP tool call")


class RequestAsk(ABC):
    ask: Ask
    item_id: str | None = None
    """The item whose end shows the decision."""
    call_id: str | None = None
    """Or else the tool call whose output, in the thread's record, shows it."""

    @abstractmethod
    def result(self, decision: Decision) -> Json:
        """The reply to the request."""

    def shown_by_item(self, item: Json) -> Decision | None:
        if text(item, "status") == "declined":
            return DECLINED
        # A failure with no exit code may be a bad reply, or an abort before or after the start.
        ran = text(item, "status") == "completed" or item.get("exitCode") not in (None, -1)
        return RAN if ran else UNKNOWN

    def shown_by_output(self, output: Json, ours: Decision | None) -> Decision:
        return UNKNOWN


def of(method: str, params: Json, items: Mapping[str, Json]) -> RequestAsk:
    """`items` are the thread's that have not ended. Raises `Unfit` for what cannot be asked."""
    match method, text(member(params, "_meta"), "codex_approval_kind"):
        case "item/commandExecution/requestApproval", _:
            return _Command(params)
        case "item/fileChange/requestApproval", _:
            return _FileChange(params, items.get(text(params, "itemId"), {}))
        case "item/permissions/requestApproval", _:
            return _Permissions(params)
        case "item/tool/requestUserInput", _:
            return _Questions(params)
        case "mcpServer/elicitation/request", "mcp_tool_call":
            return _McpTool(params, items)
        case "mcpServer/elicitation/request", "":
            return _Form(params)
    raise Unfit(f"this kind of {method[:100]!r} is unknown")


class _Approval(RequestAsk):
    def result(self, decision: Decision) -> Json:
        # Never `cancel`, which ends the turn, nor an amendment, which allows a prefix for good.
        words = {"once": "accept", "always": "acceptForSession"}
        return {"decision": words.get(decision.reply or "", "decline")}


class _Command(_Approval):
    def __init__(self, params: Json) -> None:
        kind, command = text(params, "kind") or "command", text(params, "command")
        host = text(member(params, "networkApprovalContext"), "host")
        offered = params.get("availableDecisions")
        offered = offered if isinstance(offered, list) else ["accept"]
        if kind not in ("command", "writeStdin") or "accept" not in offered:
            raise Unfit("it is an unknown kind of command approval")
        if not (command or host):
            raise Unfit("it names no command")
        ask = Permission(
            "network" if host else "shell" if kind == "command" else "write_stdin",
            command=command or None,
            patterns=[host] if host else [],
            input=_rest(params, "kind", "command", "cwd", "commandActions", *COMMAND_CHOICES),
            directory=text(params, "cwd") or None,
        )
        # Where Codex would write a lasting rule, it also takes the narrower choice, unlisted.
        remembers = "acceptForSession" in offered or any(
            isinstance(each, dict) and "acceptWithExecpolicyAmendment" in each for each in offered
        )
        # Otherwise it is one step of a larger item, whose end says nothing about it.
        whole = kind == "command" and not params.get("approvalId")
        what = "connections to this host" if host else "exactly this command in this directory"
        self.ask = _with_always(ask, what if remembers and whole else None)
        self.item_id = text(params, "itemId") if whole and not host else None


class _FileChange(_Approval):
    def __init__(self, params: Json, item: Json) -> None:
        if not (changes := [_change(each) for each in objects(item, "changes")]):
            raise Unfit("its changes are unknown")
        files = [file for file, _ in changes]
        ask = Permission(
            "edit",
            patterns=[path for file in files for path in (file.path, file.to) if path],
            diff="".join(diff for _, diff in changes),
            files=files,
            input=_rest(params),
        )
        # With a root, Codex may remember more than these files.
        self.ask = _with_always(
            ask, None if params.get("grantRoot") else "any change to these files"
        )
        self.item_id = text(params, "itemId")


class _Permissions(RequestAsk):
    def __init__(self, params: Json) -> None:
        self._wanted = member(params, "permissions")
        if not any(self._wanted.values()):
            raise Unfit("it names no permission")
        self.ask = Permission(
            "permissions for this turn",
            patterns=_grants(self._wanted),
            input=_rest(params, "cwd"),
            directory=text(params, "cwd") or None,
            replies=["once", "reject"],
        )
        self.call_id = text(params, "itemId")

    def result(self, decision: Decision) -> Json:
        return {"permissions": self._wanted if decision.approved else {}, "scope": "turn"}

    def shown_by_output(self, output: Json, ours: Decision | None) -> Decision:
        if "permissions" not in output:
            return UNKNOWN
        if not any(member(output, "permissions").values()):
            return DECLINED
        # A grant for the session is the terminal's, and must not pass for our `once`.
        return (
            RAN
            if output.get("scope") == "turn"
            else Decision("always")
            if ours is None
            else UNKNOWN
        )


class _Questions(RequestAsk):
    def __init__(self, params: Json) -> None:
        given = objects(params, "questions")
        self._ids = [text(each, "id") for each in given]
        if any(each.get("isSecret") for each in given):
            raise Unfit("it asks for a secret")
        if not given or len(set(self._ids)) < len(given):
            raise Unfit("its questions cannot be told apart")
        self.ask = Questions(list(map(_question, given)))
        self.call_id = text(params, "itemId")

    def result(self, decision: Decision) -> Json:
        pairs = zip(self._ids, decision.answers or [], strict=False)
        return {"answers": {name: {"answers": labels} for name, labels in pairs}}

    def shown_by_output(self, output: Json, ours: Decision | None) -> Decision:
        if ours is not None and output == self.result(ours):
            return ours
        if not member(output, "answers"):
            return DECLINED if "answers" in output else UNKNOWN
        given = (member(output, "answers", name).get("answers") for name in self._ids)
        return Decision(answers=[list(map(str, g)) if isinstance(g, list) else [] for g in given])


class _McpTool(RequestAsk):
    def __init__(self, params: Json, items: Mapping[str, Json]) -> None:
        about, server = member(params, "_meta"), text(params, "serverName")
        tool, arguments = text(about, "tool_name"), about.get("tool_params")
        if text(params, "mode") != "form" or member(params, "requestedSchema", "properties"):
            raise Unfit("it is more than a tool's approval")
        name = f"{server}.{tool}" if tool else server
        described = _rest(
            about,
            "codex_approval_kind",
            "persist",
            "tool_name",
            "tool_params",
            "tool_params_display",
        )
        ask = Permission(
            "mcp",
            patterns=[name],
            input={"message": text(params, "message"), "arguments": arguments} | (described or {}),
            input_unknown=arguments is None,
        )
        lasting = about.get("persist")
        remembers = tool and "session" in (lasting if isinstance(lasting, list) else [lasting])
        self.ask = _with_always(ask, "this tool with any arguments" if remembers else None)
        # The request names no item, so its item is known only if there is no other like it.
        alike = [
            item_id
            for item_id, item in items.items()
            if (item.get("server"), item.get("tool")) == (server, tool)
            and (item.get("arguments") or {}) == (arguments or {})
        ]
        self.item_id = alike[0] if len(alike) == 1 else None

    def result(self, decision: Decision) -> Json:
        if not decision.approved:
            return {"action": "decline"}
        lasting = {"_meta": {"persist": "session"}} if decision.reply == "always" else {}
        return {"action": "accept", "content": {}, **lasting}

    def shown_by_item(self, item: Json) -> Decision | None:
        if text(member(item, "error"), "message") in MCP_REFUSALS:
            return DECLINED
        return RAN if item.get("result") else None


class _Form(RequestAsk):
    def __init__(self, params: Json) -> None:
        self._offer = FormOffer(params, text(params, "serverName"))
        self.ask = self._offer.ask

    def result(self, decision: Decision) -> Json:
        return self._offer.result(decision)


def _with_always(ask: Permission, what: str | None) -> Permission:
    if what is None:
        return replace(ask, replies=["once", "reject"])
    return replace(ask, always_means=f"allow {what}, for the rest of this Codex session")


def _rest(params: Json, *shown: str) -> Json | None:
    """All that no other field shows, so that what a later Codex adds is seen too."""
    rest = {
        name: value
        for name, value in params.items()
        if value is not None and name not in (*BOOKKEEPING, *shown)
    }
    if rest.get("environmentId") == "local":
        del rest["environmentId"]
    return rest or None


def _change(given: Json) -> tuple[FileChange, str]:
    """Codex gives the content of a file that it adds or deletes, and hunks for any other."""
    path, body, kind = text(given, "path"), text(given, "diff"), member(given, "kind")
    match kind.get("type"):
        case "add":
            return FileChange(path=path, change="add"), diffs.unified(path, None, body)
        case "delete":
            return FileChange(path=path, change="delete"), diffs.unified(path, body, None)
        case "update":
            to = text(kind, "move_path") or None
            hunks = body.removesuffix(f"\n\nMoved to: {to}") if to else body
            diff = diffs.header(path, to or path) + hunks
            file = FileChange(path=path, change="move" if to else "edit", to=to)
            return file, diff if diff.endswith("\n") else f"{diff}\n"
    raise Unfit("it has an unknown kind of change")


def _grants(wanted: Json) -> list[str]:
    """A summary. The prompt's `input` has the whole."""
    grants = ["use the network"] if member(wanted, "network").get("enabled") else []
    for entry in objects(member(wanted, "fileSystem"), "entries"):
        place = member(entry, "path")
        where = text(place, "path") or text(place, "pattern") or str(place.get("value", place))
        grants.append(f"{text(entry, 'access')} {where}")
    return grants or ["a wider sandbox"]


def _question(given: Json) -> Question:
    options = [
        Option(label=text(each, "label"), description=text(each, "description"))
        for each in objects(given, "options")
    ]
    return Question(
        question=text(given, "question"),
        header=text(given, "header"),
        options=options,
        custom=False if options and not given.get("isOther") else None,
    )
