"""Where a caller may have an agent work."""

from collections.abc import Iterable
from pathlib import Path, PurePosixPath


def is_allowed(directory: str | None, roots: Iterable[str]) -> bool:
    """A directory that is not known is not allowed."""
    return directory is not None and any(_inside(directory, root) for root in roots)


def differ(wanted: str | None, actual: str | None) -> bool:
    """Whether both are known, and are not the same."""
    if not (wanted and actual):
        return False
    return "\0" in wanted + actual or Path(wanted).resolve() != Path(actual).resolve()


def _inside(directory: str, root: str) -> bool:
    path = PurePosixPath(directory)
    if not path.is_relative_to(root):
        return False
    # A runtime may decode `%2e%2e` to `..`, and so leave the root.
    below = str(path.relative_to(root))
    if "%" in below or "\\" in below or not below.isprintable() or len(directory) > 1024:
        return False
    # This sees a symbolic link only if the gateway shares the runtime's files.
    return Path(directory).resolve().is_relative_to(Path(root).resolve())
