"""An empty list of prompts is called empty only if nothing could be hiding one."""

from interrupt_bridge.cli.output import complain, say
from interrupt_bridge.client.screens import ScreenClient


async def warn_of_doubts(bridge: ScreenClient) -> bool:
    for doubt in (doubts := await bridge.doubts()):
        complain(f"warning: {doubt}")
    return bool(doubts)


def say_none_waits(doubted: bool) -> None:
    say("No prompt is listed, but one may be waiting." if doubted else "Nothing is waiting.")
