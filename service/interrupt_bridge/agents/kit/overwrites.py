"""What a whole-file write, a delete or a move would lose. Agents do not say, so the disk is asked.

A prompt is published, so old lines are shown only for a file that git tracks. Of any other file,
such as `.env`, only the size is told.
"""

import asyncio
import os
import re
import stat
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from interrupt_bridge.agents.kit import diffs
from interrupt_contracts.events import FileChange

MAX_SHOWN_BYTES = 1024 * 1024
MAX_COUNTED_BYTES = 16 * 1024 * 1024
"""A larger file is not read. Its size is given in bytes."""
MAX_PATH = 4096
GIT_SECONDS = 2.0
DISK_SECONDS = 4.0
LINK = "A link leads this path to {}."
LINKS_UNCHECKED = "The bridge could not look for a link in this path."
"""policy/matching.py finds both by these words."""
NO_CONTEXT = "Unchanged lines are shown only where git is known to track a file."
_UNCHANGED_LINE = re.compile(r"^ .*", re.MULTILINE)


@dataclass(frozen=True)
class Effect:
    file: FileChange
    """Its `note` says in words what is lost."""
    diff: str
    """The new lines, and the old ones if they may be shown. Empty if there are neither."""


@dataclass(frozen=True)
class Existing:
    """What lies at a path now."""

    words: str
    """To follow "Replaces" or "Deletes"."""
    text: str | None = None
    """The content, if it is text of at most `MAX_SHOWN_BYTES`. Publish it only if `tracked`."""
    tracked: bool = False


_UNKNOWN = Existing("whatever is there now, which the bridge could not read")


async def of_write(path: str, content: str | None, *, directory: str | None = None) -> Effect:
    """The file gets this content, or None if that is not known.

    Here and below, a relative path starts from `directory`.
    """
    old, link = await look(path, directory=directory)
    note = sentences(link, f"Replaces {old.words}." if old else None)
    file = FileChange(path=path, change="edit" if old else "add", note=note)
    if content is None:
        return Effect(file, diff="")
    before = None if old is None else (old.text if old.tracked else "")
    return Effect(file, diff=await asyncio.to_thread(diffs.unified, path, before, content))


async def of_delete(path: str, *, directory: str | None = None) -> Effect:
    old, link = await look(path, directory=directory, follow=False)
    note = sentences(link, f"Deletes {old.words}." if old else None)
    file = FileChange(path=path, change="delete", note=note)
    if old is None or not old.tracked:
        return Effect(file, diff="")
    return Effect(file, diff=await asyncio.to_thread(diffs.unified, path, old.text, None))


async def of_move(path: str, to: str, *, directory: str | None = None) -> Effect:
    """The diff is of what is lost at `to`. It leaves out any edit to the file that moves."""
    old, link = await look(to, directory=directory)
    lost = f"The destination exists. Replaces {old.words}." if old else None
    note = sentences(await link_note(path, directory), link, lost)
    file = FileChange(path=path, change="move", to=to, note=note)
    if old is None or not old.tracked:
        return Effect(file, diff="")
    return Effect(file, diff=await asyncio.to_thread(diffs.unified, to, old.text, None))


async def without_context(diff: str) -> tuple[str, str | None]:
    """An edit's diff with its unchanged lines blanked, and a sentence if it had any.

    The lines that it removes stay, since they are what is approved.
    """
    blanked, count = await asyncio.to_thread(_UNCHANGED_LINE.subn, " …", diff)
    return blanked, NO_CONTEXT if count else None


async def real_path(path: str, directory: str | None) -> str | None:
    """The path with its links followed. None if it is too long, or the disk does not say."""
    whole = Path(directory or "", path)
    if len(str(whole)) > MAX_PATH:
        return None
    if not whole.is_absolute():
        return os.path.normpath(whole)
    try:
        return await asyncio.wait_for(asyncio.to_thread(os.path.realpath, whole), DISK_SECONDS)
    except (OSError, ValueError, RecursionError):
        return None


async def link_note(path: str, directory: str | None) -> str | None:
    if (real := await real_path(path, directory)) is None:
        return LINKS_UNCHECKED
    return None if _is_itself(real, path, directory) else LINK.format(real)


async def links_of_read(paths: list[str], directory: str | None) -> dict[str, object]:
    """The arguments to add to a read: `real_path` if a link leads elsewhere."""
    reals = {path: await real_path(path, directory) for path in paths}
    linked = [
        real for path, real in reals.items() if real and not _is_itself(real, path, directory)
    ]
    said: dict[str, object] = {"links_unchecked": True} if None in reals.values() else {}
    if linked := list(dict.fromkeys(linked)):
        said["real_path"] = linked if linked[1:] else linked[0]
    return said


def _is_itself(real: str, path: str, directory: str | None) -> bool:
    return real == os.path.normpath(Path(directory or "", path))


async def look(
    path: str, *, directory: str | None = None, follow: bool = True
) -> tuple[Existing | None, str | None]:
    """What is there, if anything, and a sentence on where the path leads if it holds a link."""
    if len(directory or "") + len(path) > MAX_PATH:
        return _UNKNOWN, LINKS_UNCHECKED
    whole = Path(directory or "", path)
    if not whole.is_absolute():
        return _UNKNOWN, None
    try:
        return await asyncio.wait_for(asyncio.to_thread(_look, whole, follow), DISK_SECONDS)
    except (OSError, ValueError, RecursionError):  # A timeout, a NUL in the path, endless links.
        return _UNKNOWN, LINKS_UNCHECKED


def _look(path: Path, follow: bool) -> tuple[Existing | None, str | None]:
    real = (
        Path(os.path.realpath(path)) if follow else os.path.realpath(path.parent) / Path(path.name)
    )
    link = None if str(real) == os.path.normpath(path) else LINK.format(real)
    try:
        return _existing(real), link
    except (FileNotFoundError, NotADirectoryError):
        return None, link
    except OSError:
        return _UNKNOWN, link


def _existing(path: Path) -> Existing:
    status = path.lstat()
    if stat.S_ISDIR(status.st_mode):
        return Existing("a directory, with all that is in it")
    if stat.S_ISLNK(status.st_mode):
        return Existing(f"a link to {path.readlink()}")
    if not stat.S_ISREG(status.st_mode):
        return Existing("a device, pipe or socket")
    if status.st_size > MAX_COUNTED_BYTES:
        return Existing(f"a file of {status.st_size:,} bytes, which are not shown")
    # The flags matter if a pipe or a link has taken the file's place since `lstat`.
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb") as file:
        content = file.read(status.st_size) or b""
    if not content:
        return Existing("an empty file", text="")
    if b"\0" in content:
        return Existing(f"a binary file of {len(content):,} bytes")
    size = f"a file of {lines_in(content)}"
    if len(content) > MAX_SHOWN_BYTES:
        return Existing(f"{size}, too large to show")
    text = content.decode(errors="replace")
    if _is_tracked(path):
        return Existing(size, text=text, tracked=True)
    return Existing(f"{size}, not shown because git does not track it", text=text)


def _is_tracked(path: Path) -> bool:
    folder, name = path.parent, path.name
    # A repository's own configuration can name programs to run: a file monitor, and a transport
    # for fetching missing objects. Both are turned off.
    command = ["git", "-c", "core.fsmonitor=", "--literal-pathspecs", "ls-files", "-vz", "--", name]
    # Nothing else is passed on: no secret, and no `GIT_DIR` that names another repository.
    environment = {key: os.environ[key] for key in ("PATH", "HOME") if key in os.environ}
    with suppress(OSError, subprocess.TimeoutExpired):
        listed = subprocess.run(
            command,
            cwd=folder,
            env=environment | {"GIT_ALLOW_PROTOCOL": "none"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=GIT_SECONDS,
            check=False,
        )
        # Any tag but H or M (in a merge) means that git was told to overlook local changes, which
        # is how people keep a password in a tracked file.
        return listed.stdout.split(b"\0")[0] in (tag + os.fsencode(name) for tag in (b"H ", b"M "))
    return False


def lines_in(content: bytes) -> str:
    end = b"\n" if b"\n" in content else b"\r"
    count = content.count(end) + (content[-1:] not in (b"", end))
    return "1 line" if count == 1 else f"{count:,} lines"


def sentences(*parts: str | None) -> str | None:
    return " ".join(filter(None, parts)) or None
