"""Why Codex's prompts may not reach the bridge."""

import asyncio
from pathlib import Path

from interrupt_bridge.agents.codex.app_server import NotRunning, for_calls
from interrupt_bridge.agents.runtime import RuntimeFailure
from interrupt_bridge.findings import Finding

CHECK = "Codex"
ANSWER_SECONDS = 5.0


async def check(home: Path) -> Finding:
    if not await asyncio.to_thread(home.is_dir):
        remedy = "Start `codex` once, or name its directory with --codex-home."
        return Finding(CHECK, False, f"{home} does not exist", remedy)
    try:
        async with asyncio.timeout(ANSWER_SECONDS), for_calls(home) as server:
            reply = await server.call("account/read")
    except NotRunning:
        return Finding(CHECK, True, f"it is closed, and will be joined in {home} when it starts")
    except (RuntimeFailure, TimeoutError) as error:
        remedy = "Run the connector as the user who runs Codex, and restart Codex's app server."
        return Finding(CHECK, False, str(error) or "its app server does not answer", remedy)
    if reply.get("requiresOpenaiAuth") and not reply.get("account"):
        return Finding(CHECK, False, "it is not signed in", "Run `codex login`.")
    return Finding(CHECK, True, f"its app server answers in {home}")
