"""`notify`: tell phones, chats and webhooks of prompts."""

import click

from interrupt_bridge.cli.options import with_settings
from interrupt_bridge.cli.output import say
from interrupt_bridge.errors import BridgeError, SettingError
from interrupt_bridge.settings import NotifySettings


@click.command()
@with_settings(NotifySettings)
@click.option(
    "--test", is_flag=True, help="Send one message to each target, say what happened, and exit."
)
async def notify(given: NotifySettings, test: bool) -> None:
    """Tell phones, chats and webhooks of prompts.

    A second notifier with the same target stands by. Pass URLs as variables: they are secrets.
    """
    from interrupt_bridge.cli import startup
    from interrupt_bridge.notify import posting
    from interrupt_bridge.notify.follower import SendFailure
    from interrupt_bridge.notify.notifier import targets_of

    if not given.notify_url and not given.webhook_url:
        raise SettingError("give a --notify-url or a --webhook-url")
    if not test:
        await startup.serve(given, startup.notify)
        return
    failed = 0
    async with posting.new_client() as http:
        for target in targets_of(given, given.public_url, http):
            try:
                await target.test()
                say(f"{target.name}: sent")
            except SendFailure as failure:
                failed += 1
                say((f"{target.name}: failed: {failure}", "red"))
    if failed:
        raise BridgeError(f"{failed} target(s) did not take the message")
