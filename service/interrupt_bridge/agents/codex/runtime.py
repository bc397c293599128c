"""The connector: one more client of the app server that this user's Codex terminals share."""

import asyncio
import logging
from contextlib import closing
from pathlib import Path
from time import time

from interrupt_bridge.agents.codex.app_server import AppServer, NotRunning
from interrupt_bridge.agents.codex.threads import Threads
from interrupt_bridge.agents.codex.turns import Turns
from interrupt_bridge.agents.kit.terminals import NO_MESSAGES, Dialog, TerminalPrompts
from interrupt_bridge.agents.runtime import Cancels, Declaration, RuntimeFailure
from interrupt_bridge.errors import SettingError
from interrupt_bridge.events.builders import LOST
from interrupt_bridge.jobs import Backoff, run_together
from interrupt_bridge.lifecycle.states import Reason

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
        self._disconnected_at = time()

    async def run(self) -> None:
        backoff = Backoff(LONGEST_PAUSE_SECONDS)
        while True:
            try:
                with closing(await AppServer.connect(self._home)) as server:
                    await self._follow(server)
            except NotRunning:
                self._problem = None
            except RuntimeFailure as error:
                if self._problem != str(error):
                    log.warning("cannot follow Codex", extra={"cause": str(error)})
                self._problem = str(error)
            await self._disconnected()
            await backoff.wait()

    async def declare(self) -> Declaration:
        return Declaration(self.provider, refusal=NO_MESSAGES)

    def problems(self) -> list[str]:
        threads = self._threads.followed.values() if self._threads else ()
        return [each for each in (self._problem, *(t.problem for t in threads)) if each]

    def dialogs(self) -> list[Dialog]:
        return [dialog for turns in self._turns() for dialog in turns.dialogs.values()]

    async def cancel(self, session_id: str) -> bool:
        family = [turns for turns in self._turns() if turns.conversation.id == session_id]
        for turns in family:
            # A turn says itself how it ended. This is for a task that a subagent keeps open.
            if not turns.conversation.working:
                turns.conversation.finish("canceled")
        results = await asyncio.gather(*(turns.interrupt() for turns in family))
        return any(results)

    async def _follow(self, server: AppServer) -> None:
        self._problem = None
        # A new task would end its session's lost one, as though that turn had finished.
        await self.strays_ended.wait()
        self._threads = Threads(self, server, self._disconnected_at)
        self.declaration_changed.set()
        log.info("joined Codex's app server")
        await run_together(server.listen(self._threads.heard), self._threads.run())

    def _turns(self) -> list[Turns]:
        return self._threads.turns() if self._threads else []

    async def _disconnected(self) -> None:
        """If the server lives, what still waits is asked again, in new tasks, on joining it."""
        for turns in self._turns():
            for dialog in turns.dialogs.values():
                dialog.disconnected()
        threads, self._threads = self._threads, None
        # An answer that has left may have had its effect, so its prompt must not expire.
        if self.deliveries:
            await asyncio.wait(self.deliveries)
        self.end_turns("failed", LOST, Reason.RUNTIME_LOST)
        if threads:
            self.declaration_changed.set()
            self._disconnected_at = time()
            for thread in threads.followed.values():
                thread.end_waits()
