"""`notify`: tell phones, chats and webhooks of prompts."""

import click

from interrupt_bridge.cli.options import with_settings
from interrupt_bridge.cli.output import say
from interrupt_bridge.errors import BridgeError, SettingError
from interrupt_bridge.settings.services import NotifySettings


@click.command()
@with_settings(NotifySettings)
@click.option(
    "--test", is_flag=True, help="Send one message to each target, say what happened, and exit."
)
async def notify(settings: NotifySettings, test: bool) -> None:
    """Tell phones, chats and webhooks of prompts, ended tasks and lost runtimes.

    A second notifier with the same target stands by. Pass URLs as variables: they are secrets.
    """
    from interrupt_bridge.notify import posting
    from interrupt_bridge.notify.checks import send_tests
    from interrupt_bridge.notify.notifier import targets_of
    from interrupt_bridge.serve.notifier import run_alone
    from interrupt_bridge.serve.process import serve

    if not settings.notify_url and not settings.webhook_url:
        raise SettingError("give a --notify-url or a --webhook-url")
    if not test:
        await serve(settings, run_alone)
        return
    async with posting.new_client() as http:
        targets_of(settings, http)  # A bad setting is an error here, as it is without --test.
    findings = await send_tests(settings)
    for each in findings:
        say(each.text if each.ok else (f"{each.text}. {each.remedy}", "red"))
    if failed := sum(not each.ok for each in findings):
        raise BridgeError(f"{failed} target(s) did not take the message")
