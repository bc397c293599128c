"""Tells each connector of the prompts that passed their deadline, so that no agent waits on."""

from interrupt_bridge.lifecycle.records import (
    SEPARATOR,
    Request,
    ids_in,
    request_key,
    session_key,
)
from interrupt_bridge.lifecycle.states import RequestPhase
from interrupt_bridge.store.stream import Store
from interrupt_contracts.commands import Answer, Connector

AT_ONCE = 200
CARRY_ON = (
    "Nobody answered before the deadline, so this was not approved. Carry on without it, and do"
    " not try to get the same effect in another way."
)


class DeadlineRejections:
    def __init__(self, store: Store, on_deadline: str) -> None:
        self._store = store
        self._claims = store.claims
        self._message = CARRY_ON if on_deadline == "continue" else None

    async def send(self, connectors: dict[str, Connector]) -> None:
        after = b""
        while first := await self._claims.owed(after, 1):
            runtime = ids_in(first[0]).partition(SEPARATOR)[0]
            start = request_key(runtime, "")
            if runtime in connectors and "answer" in connectors[runtime].commands:
                keys = await self._claims.owed(start.encode(), AT_ONCE)
                await self._reject(runtime, [key for key in keys if key.startswith(start)])
            # No text has this byte, so the next key belongs to the next runtime.
            after = start.encode() + b"\xff"

    async def _reject(self, runtime: str, keys: list[str]) -> None:
        requests: list[Request | None] = await self._store.records(keys)
        names = [session_key(runtime, (each and each.session) or "") for each in requests]
        sessions = await self._store.records(names)
        rejections: dict[str, Answer | None] = {}
        for key, request, session in zip(keys, requests, sessions, strict=True):
            if request and request.passed_deadline and request.type and request.session:
                rejections[key] = Answer(
                    request_id=key.partition(SEPARATOR)[2],
                    type=request.type,
                    session_id=request.session,
                    directory=session and session.directory,
                    reply="reject",
                    message=self._message,
                )
            elif not request or request.phase != RequestPhase.PENDING:
                # Something else closed it, ahead of the deadline's event.
                rejections[key] = None
        await self._claims.reject(runtime, rejections)
