"""What `always` really allows. An agent's own label is often far narrower than that.

tests/agents/acp/test_real_approvals.py compares these statements with the real programs.
"""

from dataclasses import dataclass

UNKNOWN = "The bridge does not know its scope, which may be much wider than this call."
ALL_EDITS = "every later write or edit runs unasked, of any file that the agent can reach"
ANY_ARGUMENTS = "`*` stands for any arguments, in any directory and with any piped input."
SAVED = "The rule is saved in the project's settings, and holds in every later session."
LASTS = "That lasts until its mode is set again, as `acp` does before each message."
CLAUDE_EDITS_BY = "mkdir", "touch", "rm", "rmdir", "mv", "cp", "sed"


@dataclass(frozen=True)
class Scope:
    words: str
    mode: str | None = None
    """The mode into which it switches the session."""
    programs: tuple[str, ...] = ()
    """Those that then run unasked, although this call is no command."""


SESSION_EDITS = Scope(f"For the rest of the session, {ALL_EDITS}.")


def scope(agent: str, kind: str, label: str) -> Scope | None:
    """`agent` is from `modes.family`, and `kind` is the call's. None if it must not be offered."""
    if kind == "switch_mode":
        return None  # It approves a plan, and also picks a mode that does not ask.
    by_agent = {
        "gemini": _gemini,
        "qwen": _qwen,
        "claude": _claude,
        "codex": _codex,
        "reasonix": _reasonix,
        "copilot": _copilot,
    }
    return by_agent[agent](kind, label) if agent else Scope(UNKNOWN)


def _switch(mode: str, more: str = "", programs: tuple[str, ...] = ()) -> Scope:
    words = f"The session switches to the mode {mode}: {ALL_EDITS}{more}. {LASTS}"
    return Scope(words, mode, programs)


def _gemini(kind: str, _: str) -> Scope:
    if kind == "edit":
        return _switch("autoEdit")
    if kind == "execute":
        return Scope(
            "For the rest of the session, each program in this command runs unasked with any"
            " arguments and redirections. After `rm a`, any `rm` runs, `rm -rf` included."
        )
    return Scope("For the rest of the session, this tool may run unasked with any arguments.")


def _qwen(kind: str, label: str) -> Scope | None:
    if kind == "edit" and "All Edits" in label:
        return _switch("auto-edit")
    # Of its two lasting options, the one for all of the user's projects is never offered.
    rules = label.partition("Always Allow in project: ")[2].split(", ")
    is_plain = kind == "execute" and all(rule.endswith(" *") for rule in rules)
    redirections = "It covers redirections too, so such a command can overwrite any file."
    return Scope(f"{ANY_ARGUMENTS} {redirections} {SAVED}") if is_plain else None


def _claude(kind: str, label: str) -> Scope | None:
    if kind == "edit" and "all edits" in label:
        return _switch(
            "acceptEdits", ", and so do file commands such as `rm` and `mv`", CLAUDE_EDITS_BY
        )
    if kind == "read" and "reading from" in label:
        return Scope("For the rest of the session, any file below that folder is read unasked.")
    if "don't ask again" not in label:
        return Scope(UNKNOWN)
    if kind == "execute":
        # A rule without `*` looks like one exact command, but `python3 -` then runs any input.
        return Scope(f"{ANY_ARGUMENTS} {SAVED}") if label.endswith(" * commands") else None
    return None if "*" in label else Scope(f"It covers any arguments. {SAVED}")


def _codex(kind: str, label: str) -> Scope:
    if kind == "execute" and "commands that start with" in label:
        return Scope(
            "Such commands then run unasked outside the sandbox, with any further arguments. The"
            " rule is saved in Codex's home, and holds in every later session of every project."
        )
    if kind == "edit" and "these files" in label:
        return Scope(
            "For the rest of the session, these files may be changed in any way, or deleted."
        )
    return Scope(UNKNOWN)


def _reasonix(_: str, label: str) -> Scope:
    if label == "Allow Edit for this session":
        return SESSION_EDITS
    if label.endswith(":*) for this session"):
        return Scope("Every command that starts so runs unasked, with any further arguments.")
    return Scope(UNKNOWN)


def _copilot(kind: str, _: str) -> Scope:
    return SESSION_EDITS if kind == "edit" else Scope(UNKNOWN)
