"""The agent's requests that an editor has been sent, and whose reply counts for each.

An editor may keep a dialog whose request is over, and the agent may use that request's id again.
So the editor never gets such an id twice: the later request goes under an id of the proxy's own.
"""

import threading
from dataclasses import dataclass
from secrets import token_hex

from interrupt_bridge.agents.acp.messages import FORM, PERMISSION
from interrupt_bridge.agents.kit.json_rpc import Message, id_key

MAX_REMEMBERED = 100_000


@dataclass
class Dialog:
    id: str
    """As the editor knows it."""
    request: Message | None
    """Set while the bridge may answer it."""


class Dialogs:
    """Both of the relay's threads call it, and so does the bridge."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._open: dict[str, Dialog] = {}
        """By the agent's id, the requests for which the editor's reply is passed on."""
        self._renamed: dict[str, str] = {}
        """The agent's id for each of those that has an id of the proxy's."""
        self._spent: set[int] = set()
        """Hashes of ids that a dead dialog may have. Once it is full, every id counts as spent."""
        self._prefix = f"bridge-{token_hex(4)}-"

    def open(self, request_id: str, request: Message) -> str:
        """Returns the id under which the editor gets the request."""
        with self._lock:
            earlier = self._close(request_id)
            dialog_id = request_id
            if earlier or self._is_spent(request_id):
                self._spend(request_id)
                dialog_id = id_key(self._prefix + token_hex(8))
                self._renamed[dialog_id] = request_id
            # If an id is in use twice, an approval could be taken for either request.
            ours = request.method in (PERMISSION, FORM) and not (earlier and earlier.request)
            self._open[request_id] = Dialog(dialog_id, request if ours else None)
            if len(self._open) > MAX_REMEMBERED:
                oldest = next(iter(self._open))
                self._spend(oldest)
                self._close(oldest)
            return dialog_id

    def withdraw(self, request_id: str) -> str:
        """The agent no longer needs an answer. Returns the id by which the editor knows it."""
        with self._lock:
            if not (dialog := self._open.get(request_id)):
                return request_id
            dialog.request = None
            self._spend(request_id)
            return dialog.id

    def leave_to_editor(self, session_id: str | None = None) -> None:
        """The bridge may no longer answer this session's requests, or any."""
        with self._lock:
            for request_id, dialog in self._open.items():
                if dialog.request and session_id in (None, dialog.request.session):
                    dialog.request = None
                    self._spend(request_id)

    def take(self, request_id: str, request: Message) -> str | None:
        """For the bridge's answer. Returns the id of the dialog, or None if it is too late."""
        with self._lock:
            dialog = self._open.get(request_id)
            if not dialog or dialog.request is not request:
                return None
            self._spend(request_id)
            self._close(request_id)
            return dialog.id

    def replied(self, dialog_id: str) -> str | None:
        """The agent's id for the editor's reply, or None if that comes from a dead dialog."""
        with self._lock:
            request_id = self._renamed.get(dialog_id, dialog_id)
            if (dialog := self._open.get(request_id)) and dialog.id == dialog_id:
                self._close(request_id)
                return request_id
            # An id that was never seen belongs to a request that was too large to read.
            is_dead = self._is_spent(dialog_id) or self._prefix in dialog_id
            return None if is_dead else dialog_id

    def _close(self, request_id: str) -> Dialog | None:
        if dialog := self._open.pop(request_id, None):
            self._renamed.pop(dialog.id, None)
        return dialog

    def _spend(self, request_id: str) -> None:
        if len(self._spent) < MAX_REMEMBERED:
            self._spent.add(hash(request_id))

    def _is_spent(self, request_id: str) -> bool:
        return len(self._spent) >= MAX_REMEMBERED or hash(request_id) in self._spent
