"""A thread's approval policy and sandbox, as Codex records them in the thread's file.

Codex may load an old thread with the sandbox of `config.toml`, which can be wider than the
thread's. It adds a record for each turn, and whenever the settings change.
"""

import json
import mmap
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from interrupt_bridge.agents.kit.json_fields import Json, member, objects, parse_object, text

TURN, CHANGE = b'"type":"turn_context"', b'"type":"thread_settings_applied"'
READ_ALL = {"path": {"type": "special", "value": {"kind": "root"}}, "access": "read"}
TEMPORARY = {"slash_tmp": "excludeSlashTmp", "tmpdir": "excludeTmpdirEnvVar"}


@dataclass(frozen=True)
class Permissions:
    policy: object
    reviewer: object
    profile: Json
    profile_name: str = ""

    def is_within(self, other: "Permissions") -> bool:
        """False also where the two cannot be compared."""
        return other._covers_asking(self.policy, self.reviewer) and self._sandbox_is_within(other)

    def covers(self, resumed: Json) -> bool:
        """Whether the reply to `thread/resume` shows no more rights. It has only an outline."""
        if not self._covers_asking(resumed.get("approvalPolicy"), resumed.get("approvalsReviewer")):
            return False
        if self.profile.get("type") == "disabled":
            return True
        sandbox = member(resumed, "sandbox")
        if sandbox.get("networkAccess") and self.profile.get("network") != "enabled":
            return False
        if sandbox.get("type") != "workspaceWrite":
            return sandbox.get("type") == "readOnly"
        roots = [resumed.get("cwd"), *(sandbox.get("writableRoots") or [])]
        places: list[Json] = [{"type": "path", "path": root} for root in roots]
        for kind, exclusion in TEMPORARY.items():
            if not sandbox.get(exclusion):
                places.append({"type": "special", "value": {"kind": kind}})
        writable = [entry.get("path") for entry in self._entries if entry.get("access") == "write"]
        return all(place in writable for place in places)

    def to_resume(self) -> Json:
        """The parameters of `thread/resume` that ask for these again."""
        asked = {"approvalPolicy": self.policy, "approvalsReviewer": self.reviewer}
        if self.profile_name:
            return asked | {"permissions": self.profile_name}
        if self.profile.get("type") == "disabled":
            return asked | {"sandbox": "danger-full-access"}
        writes = any(entry.get("access") == "write" for entry in self._entries)
        return asked | {"sandbox": "workspace-write" if writes else "read-only"}

    def _covers_asking(self, policy: object, reviewer: object) -> bool:
        asks_no_less = policy in (self.policy, "untrusted") or self.policy == "never"
        return asks_no_less and reviewer in (self.reviewer, "user")

    @property
    def _entries(self) -> list[Json]:
        return objects(member(self.profile, "file_system"), "entries")

    @property
    def _sandbox(self) -> Json:
        """Codex may list an entry twice, and their order means nothing."""
        entries = {json.dumps(entry, sort_keys=True) for entry in self._entries}
        files = member(self.profile, "file_system") | {"entries": entries}
        return self.profile | {"file_system": files}

    def _sandbox_is_within(self, other: "Permissions") -> bool:
        if self._sandbox == other._sandbox or other.profile.get("type") == "disabled":
            return True
        only_reads = self._entries == [READ_ALL] and self.profile.get("network") == "restricted"
        hid_nothing = all(entry.get("access") in ("read", "write") for entry in other._entries)
        return only_reads and hid_nothing and READ_ALL in other._entries


def since_last_turn(path: str) -> list[Permissions | None]:
    """Of the last turn, then of each change. None is for a record that cannot be read.

    It may search a long file, so call it in a thread.
    """
    records = []
    with suppress(OSError, ValueError):
        if Path(path).is_file():
            with (
                Path(path).open("rb") as file,
                mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as whole,
            ):
                # In a message's text the quotes would be escaped, so only a record can match.
                at = whole.rfind(TURN)
                while at >= 0:
                    whole.seek(whole.rfind(b"\n", 0, at) + 1)
                    records.append(_parse(whole.readline()))
                    at = whole.find(CHANGE, whole.tell())
    return records


def _parse(line: bytes) -> Permissions | None:
    payload = member(parse_object(line), "payload")
    settings = member(payload, "thread_settings") or payload
    if not (member(settings, "permission_profile") and settings.get("approval_policy")):
        return None
    return Permissions(
        policy=settings["approval_policy"],
        reviewer=settings.get("approvals_reviewer") or "user",
        profile=settings["permission_profile"],
        profile_name=text(member(settings, "active_permission_profile"), "id"),
    )
