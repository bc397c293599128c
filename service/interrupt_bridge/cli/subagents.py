"""`subagent-tools` and `install-opencode-plugin`."""

import json
import logging
from pathlib import Path
from typing import Any, BinaryIO

import click

from interrupt_bridge.cli.output import complain, say
from interrupt_bridge.errors import MalformedTools
from interrupt_bridge.subagents import PROFILES, subagent_tools


@click.command("subagent-tools")
@click.argument("file", metavar="FILE|-", type=click.File("rb"))
@click.option(
    "--profile",
    type=click.Choice(list(PROFILES)),
    default="default",
    show_default=True,
    help="Whose tool names to go by.",
)
@click.option("--allow", metavar="NAME", multiple=True, help="Keep only these.  [repeatable]")
@click.option("--hide", metavar="NAME", multiple=True, help="Hide these too.  [repeatable]")
@click.option("--parent", is_flag=True, help="Print the parent's tools, with a note in `task`.")
def tools(
    file: BinaryIO, profile: str, allow: tuple[str, ...], hide: tuple[str, ...], parent: bool
) -> None:
    """Print the tool definitions that a subagent should get, as JSON.

    FILE holds the parent's in OpenAI, Anthropic, Gemini or MCP form: a list, an object with
    `tools`, or a JSON-RPC reply to tools/list. What is removed, and why, goes to standard error.
    """
    logging.basicConfig(format="warning: %(message)s")
    allowed, hidden = _names(allow), _names(hide)
    try:
        document = _parse(file.read())
        holder = _holder(document)
        surface = subagent_tools(holder["tools"], profile=profile, allow=allowed, hide=hidden)
    except MalformedTools as error:
        raise MalformedTools(f"{file.name}: {error}") from None
    except RecursionError:
        raise MalformedTools(f"{file.name}: nested too deeply") from None
    before, holder["tools"] = holder["tools"], surface.parent_tools if parent else surface.tools
    click.echo(json.dumps(holder["tools"] if document is before else document, indent=2))
    if parent:
        return
    for name, why in surface.removed.items():
        complain(f"removed {name}: {why}")
    if surface.profile.shell in surface.matched and any(t not in before for t in surface.tools):
        complain(f"changed {surface.profile.shell}: it runs in the foreground only")


@click.command("install-opencode-plugin")
@click.option(
    "--config-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="OpenCode's configuration, or a project's .opencode.  [default: ~/.config/opencode]",
)
def install_plugin(config_dir: Path | None) -> None:
    """Install the plugin that keeps `task` and `skill` from OpenCode's subagents.

    Run it where OpenCode runs, then restart OpenCode.
    """
    from interrupt_bridge.agents.opencode.policy import plugin_file, write_plugin

    path = plugin_file(config_dir)
    write_plugin(path)
    say(f"Wrote {path}. Restart OpenCode to load it.")


def _names(flags: tuple[str, ...]) -> list[str]:
    return [name.strip() for names in flags for name in names.split(",") if name.strip()]


def _parse(data: bytes) -> Any:
    try:
        return json.loads(data)
    except json.JSONDecodeError as error:
        raise MalformedTools(f"line {error.lineno}, column {error.colno}: {error.msg}") from None
    except UnicodeDecodeError as error:
        raise MalformedTools(f"byte {error.start}: not valid UTF-8 or UTF-16") from None
    except ValueError:
        raise MalformedTools("a number is too long") from None


def _holder(document: Any) -> dict[str, Any]:
    """The object whose `tools` is the list."""
    if isinstance(document, list):
        return {"tools": document}
    for holder in (document, isinstance(document, dict) and document.get("result")):
        if isinstance(holder, dict) and "tools" in holder:
            return holder
    raise MalformedTools("top level: expected a list of tools, or an object with `tools`")
