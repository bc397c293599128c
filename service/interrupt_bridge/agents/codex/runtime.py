"""The connector: one more client of the app server that this user's Codex terminals share."""

import asyncio
import logging
from contextlib import closing
from pathlib import Path

from interrupt_bridge.errors import SettingError
from interrupt_bridge.event_builders import LOST
from interrupt_bridge.jobs import Backoff, polls, run_together
from interrupt_bridge.lifecycle.states import Reason
from interrupt_bridge.runtimes.base import Cancels, Rejected, RuntimeFailure
from interrupt_bridge.runtimes.codex.app_server import AppServer
from interrupt_bridge.runtimes.codex.dialogs import Dialog
from interrupt_bridge.runtimes.codex.threads import Threads
from interrupt_bridge.runtimes.codex.turns import Turns
from interrupt_bridge.runtimes.held import EXPIRED, UNKNOWN, Decision
from interrupt_bridge.runtimes.terminals import TerminalPrompts
from interrupt_contracts.commands import Answer

log = logging.getLogger(__name__)

LONGEST_PAUSE_SECONDS = 1.0


class Codex(TerminalPrompts, Cancels):
    def __init__(self, home: Path) -> None:
        super().__init__("codex")
        self._home = home.expanduser().absolute()
        if self._home.exists() and not self._home.is_dir():
            raise SettingError(f"--codex-home: {self._home} is not a directory")
        self._threads: Threads | None = None
        self._problem: str | None = None

    async def run(self) -> None:
        backoff = Backoff(LONGEST_PAUSE_SECONDS)
        while True:
            try:
                with closing(await AppServer.connect(self._home)) as server:
                    await self._follow(server)
            except RuntimeFailure as error:
                if self._problem != str(error):
                    log.info("waiting for Codex", extra={"cause": str(error)})
                self._problem = str(error)
            await self._disconnected()
            await backoff.wait()

    def problems(self) -> list[str]:
        threads = self._threads.followed.values() if self._threads else ()
        return [each for each in (self._problem, *(t.problem for t in threads)) if each]

    async def answer(self, answer: Answer) -> bool:
        for turns in self._turns():
            for dialog in turns.dialogs.values():
                if dialog.prompt.id == answer.request_id:
                    with self.judging(dialog.prompt):
                        return await self._deliver(dialog, answer)
        return False

    async def cancel(self, session_id: str) -> bool:
        family = [turns for turns in self._turns() if turns.conversation.id == session_id]
        for turns in family:
            turns.conversation.cancel()
        results = await asyncio.gather(*(turns.interrupt() for turns in family))
        return any(results)

    async def _follow(self, server: AppServer) -> None:
        self._problem = None
        # A new task would end its session's lost one, as though that turn had finished.
        await self.strays_ended.wait()
        self._threads = Threads(self, server)
        log.info("joined Codex's app server")
        await run_together(server.listen(self._threads.heard), self._threads.run())

    def _turns(self) -> list[Turns]:
        return self._threads.turns() if self._threads else []

    async def _disconnected(self) -> None:
        """If the server lives, what still waits is asked again, in new tasks, on joining it."""
        for turns in self._turns():
            for dialog in turns.dialogs.values():
                dialog.disconnected()
        self._threads = None
        # An answer that has left may have had its effect, so its prompt must not expire.
        async for _ in polls():
            if not self._judged:
                break
        for turn in list(self.turns.values()):
            self.keep_open(turn)
            self.end_turn(turn, "failed", LOST, Reason.RUNTIME_LOST)

    async def _deliver(self, dialog: Dialog, answer: Answer) -> bool:
        def open_here() -> bool:
            return answer.request_id in self.waiting and not dialog.aborting

        ours = Decision.of(answer)
        if not (open_here() and await dialog.waits(ours) and open_here()):
            return False
        prompt = dialog.prompt
        dialog.ours = ours
        self.decide(prompt, ours)
        try:
            reacted = await dialog.send(ours)
        except Rejected:
            self.publish_resolution(
                prompt, dialog.evidence.result() if dialog.evidence.done() else EXPIRED
            )
            return False
        except RuntimeFailure:
            reacted = False
        except asyncio.CancelledError:
            self.publish_resolution(prompt, UNKNOWN)
            raise
        return await self.confirm(prompt, answer, dialog.evidence, seen_waiting=reacted)
