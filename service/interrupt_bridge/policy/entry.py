"""One entry of a policy. docs/how-to/policy.md says what each field means."""

from dataclasses import dataclass
from typing import Literal

Then = Literal["reject", "require", "allow"]


@dataclass(frozen=True)
class Entry:
    name: str
    then: Then
    runtime: str | None = None
    permission: str | None = None
    directory: str | None = None
    command: str | None = None
    file: str | None = None
    message: str | None = None
    approvers: tuple[str, ...] = ()
    """With none, any named token."""
    four_eyes: bool = False
