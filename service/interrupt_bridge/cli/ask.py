"""`ask`: a script waits for a person. Only an approval or an answer exits with 0."""

import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import click
from pydantic import ValidationError

from interrupt_bridge.cli.connecting import client
from interrupt_bridge.cli.options import with_settings
from interrupt_bridge.cli.output import complain, print_json, print_lines, say
from interrupt_bridge.client.asking import Asker, Asking, new_ask_id
from interrupt_bridge.client.asks import Asks
from interrupt_bridge.errors import BridgeError, SettingError, first_problem
from interrupt_bridge.jobs import run_together, until_signalled
from interrupt_bridge.local import agent_shells
from interrupt_bridge.machine import default_name
from interrupt_bridge.settings import AskSettings
from interrupt_bridge.settings.durations import parse_duration
from interrupt_contracts.asks import Ask, AskDecision, WhichAsk

EXIT_CODES = {"approved": 0, "rejected": 1, "expired": 3}
COULD_NOT_ASK = 4
WITHDRAW_SECONDS = 2


class _Command(click.Command):
    """The other commands exit with 1 on an error, which here would say that a person refused."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.exceptions.Exit:
            # `ask "$TITLE" && make deploy` must not deploy when the title is `--help`.
            raise click.exceptions.Exit(click.UsageError.exit_code) from None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (BridgeError, KeyboardInterrupt, OSError) as error:
            complain(f"error: {str(error) or 'stopped before there was a decision'}")
            ctx.exit(COULD_NOT_ASK)


@click.command(cls=_Command)
@click.argument("text")
@click.option("--command", "to_run", metavar="COMMAND", help="What will run. It is only shown.")
@click.option("--option", "options", multiple=True, help="Makes it a question.  [repeatable]")
@click.option("--free-text", is_flag=True, help="A question that takes the person's own words.")
@click.option("--id", "key", metavar="KEY", help="Run again with it, and get the same prompt.")
@click.option("--expires-in", metavar="DURATION", help="Such as 15m.  [default: --interrupt-ttl]")
@click.option("--json", "as_json", is_flag=True, help="Print the decision as a JSON object.")
@with_settings(AskSettings)
async def ask(
    settings: AskSettings,
    text: str,
    to_run: str | None,
    options: tuple[str, ...],
    free_text: bool,
    key: str | None,
    expires_in: str | None,
    as_json: bool,
) -> None:
    """Ask a person for a permission, or with --option a question, and wait.

    \b
        interrupt-bridge ask "Deploy 1.4?" && make deploy

    It exits with 0 if allowed or answered, 1 if rejected, 3 if expired or withdrawn, and 4 if it
    could not ask or could not learn the decision. This help exits with 2, as it approves nothing.
    """
    try:
        wanted = Ask(
            id=new_ask_id() if key is None else key.strip(),
            text=text,
            command=to_run,
            options=list(options),
            free_text=free_text,
            expires_in=None if expires_in is None else parse_duration(expires_in),
            runtime=settings.runtime,
        )
    except ValidationError as error:
        raise SettingError(first_problem(error)) from None
    except ValueError as error:
        raise SettingError(f"--expires-in: {error}") from None
    async with asker_for(settings, "ask") as asker:
        decision = await _decided(asker, wanted, can_resume=key is not None)
    _print(decision, as_json)
    raise click.exceptions.Exit(EXIT_CODES[decision.state])


@asynccontextmanager
async def asker_for(settings: AskSettings, program: str) -> AsyncIterator[Asker]:
    """An asker cannot answer prompts, so it is allowed in an agent's shell too."""
    if gateway := settings.gateway():
        from interrupt_bridge.client.operations.over_http import OverHttp  # It loads slowly.

        async with OverHttp(*gateway, settings.stream_at_gateway()) as remote:
            yield remote
        return
    # An agent that `up` has started gets none of its variables.
    if "state_dir" not in settings.model_fields_set and (ups := agent_shells.starters_state_dir()):
        settings = settings.model_copy(update={"state_dir": ups})
    async with client(settings) as local:
        yield Asks(local.scope, default_name(program))


async def _decided(asker: Asker, wanted: Ask, *, can_resume: bool) -> AskDecision:
    asking, decisions = Asking(asker, wanted, complain), list[AskDecision]()

    async def wait() -> None:
        decisions.append(await asking.wait())

    try:
        await run_together(until_signalled(), wait())
    finally:
        if not decisions and not can_resume:
            # Nobody could read its decision, so nobody should spend time on it.
            with suppress(BridgeError, TimeoutError):
                await asyncio.wait_for(asker.withdraw(WhichAsk(id=wanted.id)), WITHDRAW_SECONDS)
    if not decisions:
        raise BridgeError("stopped before there was a decision")
    return decisions[0]


def _print(decision: AskDecision, as_json: bool) -> None:
    if as_json:
        print_json(decision.model_dump(mode="json"))
        return
    if decision.state == "approved":
        answer = "\n".join(decision.answers[0]) if decision.answers else "approved"
        # A script compares the answer with its own options, so it gets it unchanged.
        say(answer) if sys.stdout.isatty() else print_lines([answer])
    outcome = "Answered" if decision.answers else decision.state.capitalize()
    if decision.answered_by:
        outcome += f" by {decision.answered_by}" + " (not verified)" * (not decision.verified)
    complain(f"{outcome}: {decision.message}" if decision.message else f"{outcome}.")
