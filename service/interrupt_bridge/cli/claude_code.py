"""The commands for Claude Code in a terminal."""

from pathlib import Path

import click

from interrupt_bridge.cli.options import with_settings
from interrupt_bridge.cli.output import say
from interrupt_bridge.errors import SettingError
from interrupt_bridge.settings import StateSettings


@click.command("install-claude-code-hooks")
@with_settings(StateSettings)
@click.option(
    "--settings",
    "file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Claude Code's settings.  [default: ~/.claude/settings.json]",
)
@click.option("--remove", is_flag=True, help="Take the hooks out again.")
async def install_hooks(options: StateSettings, file: Path | None, remove: bool) -> None:
    """Add the bridge's hooks to Claude Code's settings, and leave the rest of the file alone."""
    from interrupt_bridge.agents.claude_code import checks, hook_socket, install

    file = (file or install.default_file()).expanduser().resolve()
    folder = hook_socket.folder_in(options.state_dir)
    try:
        change = install.remove if remove else install.install
        changed = change(file, folder)
    except OSError as error:
        raise SettingError(f"cannot use {error.filename or file}: {error.strerror}") from None
    if remove:
        say(f"Removed the hooks from {file}." if changed else f"{file} has none of our hooks.")
        return
    say(f"Added the hooks to {file}." if changed else f"{file} has the hooks already.")
    say(
        "They do nothing until `interrupt-bridge up --claude-code` or `claude-code` runs, with the"
        f" same --state-dir: {folder.parent}"
    )
    here = checks.of_project(str(Path.cwd()))
    for finding in dict.fromkeys([*checks.of_hooks(folder, file), *here, *checks.of_mode(file)]):
        say(f"{'Note' if finding.ok else 'Warning'}: {finding.text}. {finding.remedy}")
