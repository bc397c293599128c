"""What each of Codex's requests asks of a person, its replies, and what shows the decision."""

from collections.abc import Mapping
from dataclasses import replace

from interrupt_bridge.agents.codex.changes import effects_of
from interrupt_bridge.agents.kit.forms import FormOffer
from interrupt_bridge.agents.kit.held import UNKNOWN, Decision
from interrupt_bridge.agents.kit.json_fields import Json, member, objects, text
from interrupt_bridge.agents.kit.offer import Offer, Unfit, questions_in
from interrupt_bridge.events.builders import Permission

RAN, DECLINED = Decision("once"), Decision("reject")
BOOKKEEPING = ("threadId", "turnId", "itemId", "approvalId", "startedAtMs")
COMMAND_CHOICES = (
    "availableDecisions",
    "proposedExecpolicyAmendment",
    "proposedNetworkPolicyAmendments",
)
MCP_REFUSALS = ("user rejected MCP tool call", "user cancelled MCP tool call")
MCP_FIELDS = ("codex_approval_kind", "persist", "tool_name", "tool_params", "tool_params_display")
COMMAND = "item/commandExecution/requestApproval"
FILE_CHANGE = "item/fileChange/requestApproval"
PERMISSIONS = "item/permissions/requestApproval"
QUESTIONS = "item/tool/requestUserInput"
FORM = "mcpServer/elicitation/request"
RECORDED = (PERMISSIONS, QUESTIONS)
"""The requests whose decision shows in the thread's record on disk, and in no item."""


async def of(method: str, params: Json, items: Mapping[str, Json]) -> Offer:
    """`items` are the thread's that have not ended. Raises `Unfit` for what cannot be asked."""
    if method == COMMAND:
        return _Approval(_command(params))
    if method == FILE_CHANGE:
        return _Approval(await _file_change(params, items.get(text(params, "itemId"), {})))
    if method == PERMISSIONS:
        return _Permissions(params)
    if method == QUESTIONS:
        return _Questions(params)
    if method == FORM and _approval_kind(params) == "mcp_tool_call":
        return _McpTool(params)
    if method == FORM and not _approval_kind(params):
        return FormOffer(params, text(params, "serverName"))
    raise Unfit(f"this kind of {method[:100]!r} is unknown")


def deciding_item(method: str, params: Json, items: Mapping[str, Json]) -> str | None:
    """The item whose end shows the decision, if there is one."""
    if method == FILE_CHANGE or (method == COMMAND and _is_whole(params) and not _host(params)):
        return text(params, "itemId")
    if method != FORM or _approval_kind(params) != "mcp_tool_call":
        return None
    # The request names no item, so its item is known only if there is no other like it.
    about = member(params, "_meta")
    call = params.get("serverName"), about.get("tool_name"), about.get("tool_params") or {}
    alike = [
        item_id
        for item_id, item in items.items()
        if (item.get("server"), item.get("tool"), item.get("arguments") or {}) == call
    ]
    return alike[0] if len(alike) == 1 else None


class _Approval(Offer):
    def __init__(self, ask: Permission) -> None:
        self.ask = ask

    def result(self, decision: Decision) -> Json:
        # Never `cancel`, which ends the turn, nor an amendment, which allows a prefix for good.
        words = {"once": "accept", "always": "acceptForSession"}
        return {"decision": words.get(decision.reply or "", "decline")}

    def decision(self, item: Json, ours: Decision | None = None) -> Decision:
        if text(item, "status") == "declined":
            return DECLINED
        # A failure with no exit code may be a bad reply, or an abort before or after the start.
        ran = text(item, "status") == "completed" or item.get("exitCode") not in (None, -1)
        return RAN if ran else UNKNOWN


def _command(params: Json) -> Permission:
    kind, command, host = text(params, "kind") or "command", text(params, "command"), _host(params)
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
    what = "connections to this host" if host else "exactly this command in this directory"
    return _with_always(ask, what if remembers and _is_whole(params) else None)


async def _file_change(params: Json, item: Json) -> Permission:
    effects = await effects_of(objects(item, "changes"))
    files = [effect.file for effect in effects]
    ask = Permission(
        "edit",
        patterns=[path for file in files for path in (file.path, file.to) if path],
        diff="".join(effect.diff for effect in effects) or None,
        files=files,
        input=_rest(params),
    )
    what = "any change to these files, including replacing or deleting them"
    # With a root, Codex may remember more than these files.
    return _with_always(ask, None if params.get("grantRoot") else what)


class _Permissions(Offer):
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

    def result(self, decision: Decision) -> Json:
        return {"permissions": self._wanted if decision.approved else {}, "scope": "turn"}

    def decision(self, output: Json, ours: Decision | None = None) -> Decision:
        if "permissions" not in output:
            return UNKNOWN
        if not any(member(output, "permissions").values()):
            return DECLINED
        if output.get("scope") == "turn":
            return RAN
        # A grant for the session is the terminal's, and must not pass for our `once`.
        return Decision("always") if ours is None else UNKNOWN


class _Questions(Offer):
    def __init__(self, params: Json) -> None:
        self.ask = questions_in(params, own_words=False)
        self._ids = [text(each, "id") for each in objects(params, "questions")]
        if len(set(self._ids)) < len(self._ids):
            raise Unfit("its questions cannot be told apart")

    def result(self, decision: Decision) -> Json:
        pairs = zip(self._ids, decision.answers or [], strict=False)
        return {"answers": {name: {"answers": labels} for name, labels in pairs}}

    def decision(self, output: Json, ours: Decision | None = None) -> Decision:
        if ours is not None and output == self.result(ours):
            return ours
        if not member(output, "answers"):
            return DECLINED if "answers" in output else UNKNOWN
        chosen = (member(output, "answers", name).get("answers") for name in self._ids)
        return Decision(answers=[list(map(str, c)) if isinstance(c, list) else [] for c in chosen])


class _McpTool(Offer):
    def __init__(self, params: Json) -> None:
        about, server = member(params, "_meta"), text(params, "serverName")
        tool, arguments = text(about, "tool_name"), about.get("tool_params")
        if text(params, "mode") != "form" or member(params, "requestedSchema", "properties"):
            raise Unfit("it is more than a tool's approval")
        described = _rest(about, *MCP_FIELDS) or {}
        ask = Permission(
            "mcp",
            patterns=[f"{server}.{tool}" if tool else server],
            input={"message": text(params, "message"), "arguments": arguments} | described,
            input_unknown=arguments is None,
        )
        lasting = about.get("persist")
        remembers = tool and "session" in (lasting if isinstance(lasting, list) else [lasting])
        self.ask = _with_always(ask, "this tool with any arguments" if remembers else None)

    def result(self, decision: Decision) -> Json:
        if not decision.approved:
            return {"action": "decline"}
        lasting = {"_meta": {"persist": "session"}} if decision.reply == "always" else {}
        return {"action": "accept", "content": {}, **lasting}

    def decision(self, item: Json, ours: Decision | None = None) -> Decision:
        if text(member(item, "error"), "message") in MCP_REFUSALS:
            return DECLINED
        return RAN if item.get("result") else UNKNOWN


def _approval_kind(params: Json) -> str:
    return text(member(params, "_meta"), "codex_approval_kind")


def _host(params: Json) -> str:
    return text(member(params, "networkApprovalContext"), "host")


def _is_whole(params: Json) -> bool:
    """Otherwise it is one step of a larger item, whose end says nothing about it."""
    return text(params, "kind") in ("", "command") and not params.get("approvalId")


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


def _grants(wanted: Json) -> list[str]:
    """A summary. The prompt's `input` has the whole."""
    grants = ["use the network"] if member(wanted, "network").get("enabled") else []
    for entry in objects(member(wanted, "fileSystem"), "entries"):
        place = member(entry, "path")
        where = text(place, "path") or text(place, "pattern") or str(place.get("value", place))
        grants.append(f"{text(entry, 'access')} {where}")
    return grants or ["a wider sandbox"]
