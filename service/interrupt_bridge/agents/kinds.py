"""The agents that the bridge can serve. A row gives an agent its command and its flag on `up`.

The rest is in the module `launch` of its folder, which is imported only when it is needed:

- `Options`, a settings model. Each field becomes a flag of the agent's command, and of `up`.
- `start(options, words, host)`, which returns the `Runtime`. `words` is its URL or command.
- Optionally `async check(options, words)`, which returns findings for `doctor`. `up` runs it too as
  it starts, unless the agent is a command. `in_use(options)` says whether to run it unasked.
- Optionally `async check_program()`, for findings that need the agent to be run. `up` skips it.
"""

from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType
from typing import Any, Literal, Protocol


class Host(Protocol):
    """The process that an agent is started in."""

    stack: AsyncExitStack
    """Closed when the process stops."""
    jobs: list[Callable[[], Coroutine[Any, Any, None]]]
    """Each runs for as long as the process."""
    components: list[Any]
    """Jobs that also have a say in `/readyz`: see `serve.health.Component`."""


@dataclass(frozen=True, kw_only=True)
class Kind:
    name: str
    summary: str
    """One sentence, for its command and its flag."""
    advice: str
    """The rest of its command's help."""
    http_port: int
    takes: Literal["URL", "COMMAND"] | None = None
    """What says where the agent is. With None, a machine has one of its kind."""
    runtime_name: str | None = None
    """Its runtime's default name, if not USER-HOST-AGENT."""
    begins_sessions: bool = True
    """False if only a person can, in its terminal."""
    shell_marks: tuple[str, ...] = ()
    """Variables that it sets for the commands that it runs. Such a shell may answer no prompt."""

    programs: tuple[str, ...] = ()
    """What `setup` looks for on PATH. With `takes="COMMAND"`, each is a whole command."""

    @property
    def setting(self) -> str:
        """The name of its folder, and of its setting on `up`."""
        return self.name.replace("-", "_")

    @property
    def launch(self) -> ModuleType:
        return import_module(f"{__package__}.{self.setting}.launch")


KINDS = [
    Kind(
        name="opencode",
        summary="Follow an OpenCode server, and carry out commands.",
        advice="Its password comes from OPENCODE_SERVER_PASSWORD. A second replica with the same"
        " --runtime stands by and takes over.",
        http_port=8081,
        takes="URL",
        runtime_name="default",
        shell_marks=("OPENCODE", "OPENCODE_PID"),
        programs=("opencode",),
    ),
    Kind(
        name="acp",
        summary="Run an ACP agent, such as Gemini CLI.",
        advice="It takes messages from the gateway and `send`, and works in this directory unless a"
        " message names another.",
        http_port=8082,
        takes="COMMAND",
        programs=("gemini --acp", "qwen --acp", "copilot --acp", "reasonix acp"),
    ),
    Kind(
        name="claude-code",
        summary="Show the prompts of Claude Code's terminals.",
        advice="The first answer wins, from the terminal or the bridge. Run"
        " `install-claude-code-hooks` once, with the same --state-dir.",
        http_port=8084,
        begins_sessions=False,
        shell_marks=("CLAUDE_CODE_CHILD_SESSION", "CLAUDE_PID", "CLAUDECODE"),
        programs=("claude",),
    ),
    Kind(
        name="codex",
        summary="Show the prompts of Codex's terminals.",
        advice="The first answer wins, from the terminal or the bridge. It joins the app server"
        " that the terminals share, and waits for it if Codex is not running.",
        http_port=8085,
        shell_marks=("CODEX_THREAD_ID", "CODEX_SESSION_ID"),
        programs=("codex",),
    ),
]
