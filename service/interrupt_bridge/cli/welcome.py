"""What `up` prints: how to use it, a sample, and the timeline."""

import json
import shlex
import shutil
import sys
from pathlib import Path
from secrets import token_hex
from typing import Any

from interrupt_bridge import Client
from interrupt_bridge.cli.output import say
from interrupt_bridge.cli.runtimes import WantedRuntime
from interrupt_bridge.cli.watch import timeline
from interrupt_bridge.errors import LogGap
from interrupt_bridge.jobs import until_redis_answers
from interrupt_bridge.local_redis import URL_FILE
from interrupt_bridge.settings import RedisSettings, UpSettings
from interrupt_bridge.store.connection import Connection

ASK = (
    '{"type":"permission.asked","properties":'
    '{"id":"per_1","sessionID":"ses_1","permission":"bash","patterns":["ls"]}}'
)
REPLY = '{"type":"permission.replied","properties":{"requestID":"per_1","reply":"once"}}'


def explain(
    given: UpSettings,
    redis_address: str,
    places: dict[str, str],
    runtimes: list[WantedRuntime],
    demo: bool,
) -> None:
    say(("The bridge is up. Ctrl-C stops it.", "bold"))
    private = given.redis_url is None
    secret = f", URL with password in {given.state_dir / URL_FILE}" if private else ""
    say(f"  Redis     {redis_address}{secret}")
    say(f"  Events    stream {', '.join(given.stream)}")
    say(f"  Updates   channel {given.channel}")
    for each in runtimes:
        kind = "OpenCode" if each.kind == "opencode" else "Agent"
        say(f"  {kind:<10}{each.words[0] if each.words else each.kind}, as runtime {each.name}")
    for name, place in places.items():
        say(f"  {name:<10}{place}")
    say()
    if demo:
        where = "Open the Inbox link to answer it" if "Inbox" in places else "Answer it"
        say((f"A pretend agent is asking you something. {where}.", "bold"))
        say()
    say("In another terminal" + (":" if private else ", with BRIDGE_REDIS_URL set:"))
    program, flags = _program(), _flags(given)
    if runtimes or demo:
        which = f" --runtime {shlex.quote(runtimes[0].name)}" if runtimes[1:] else ""
        if demo or runtimes[0].words:  # An agent in a terminal gets its messages there.
            say(f"  {program} send 'Say hello'{which}{flags}")
        say(f"  {program} pending{flags}")
        say(f"  {program} answer{flags}")
    else:
        say(f"  echo '{ASK}' | {program} feed -{flags}")
        say(f"  {program} pending{flags}")
        say(f"  echo '{REPLY}' | {program} feed -{flags}")
    say(f"  {program} watch --json --after 0{flags}")
    say()


async def play_sample(connection: Connection, stream: str) -> None:
    for kind, properties in _sample():
        event = json.dumps({"type": kind, "properties": properties})
        await connection.call("XADD", stream, "*", "event", event, "runtime", "sample")


async def show(bridge: Client, after: dict[str, str]) -> None:
    while True:
        try:
            await timeline(bridge, after)
        except LogGap as gap:
            say((f"Some updates are not shown: {gap}", "red"))
            after = await until_redis_answers(bridge.offsets)


def _program() -> str:
    script = Path(sys.executable).with_name("interrupt-bridge")
    # `make run` puts its own environment on PATH, which another terminal does not have.
    if script.is_relative_to(Path.cwd()) or not shutil.which(script.name):
        return shlex.quote(str(script))
    return script.name


def _flags(given: UpSettings) -> str:
    defaults = RedisSettings.model_construct()
    flags = []
    if given.redis_url is None and given.state_dir != defaults.state_dir:
        flags += ["--state-dir", str(given.state_dir)]
    if given.stream[0] != defaults.stream[0]:
        flags += ["--stream", given.stream[0]]
    return f" {shlex.join(flags)}" if flags else ""


def _sample() -> list[tuple[str, dict[str, Any]]]:
    """One turn, with an ask that is sent twice. Ids are new, or a second run would show nothing."""
    run = token_hex(3)
    session, permission, question = {"sessionID": f"ses_{run}"}, f"per_{run}", f"que_{run}"
    ask = session | {"id": permission, "permission": "bash", "patterns": ["pytest -q"]}
    choice = {"question": "Which database should I use?", "options": ["PostgreSQL", "SQLite"]}
    return [
        ("session.status", session | {"status": {"type": "busy"}}),
        ("permission.asked", ask),
        ("permission.asked", ask),
        ("permission.replied", {"requestID": permission, "reply": "once"}),
        ("question.asked", session | {"id": question, "questions": [choice]}),
        ("question.replied", {"requestID": question}),
        ("session.idle", session),
    ]
