"""The errors that the bridge raises. Each message names the cause and holds no secret."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class BridgeError(Exception):
    """The base of all errors here."""


class SettingError(BridgeError):
    """A setting or an argument cannot be used."""


class RedisUnavailable(BridgeError):
    """Redis cannot be reached, or refuses a command."""


class ServerUnavailable(RedisUnavailable):
    """The gateway cannot be reached, or cannot reach its Redis."""


class ReplyLost(ServerUnavailable):
    """The request may have been carried out."""


class NewerFormat(BridgeError):
    """A later release has written this stream's state."""


class LogGap(BridgeError):
    """The log no longer holds everything after a subscriber's offset."""

    def __init__(self, stream: str, offset: str) -> None:
        super().__init__(f"the log of {stream!r} no longer holds every update after {offset}")
        self.stream = stream
        self.offset = offset


class AnswerError(BridgeError):
    """The base of the reasons why an answer was not taken."""


class UnknownRequest(AnswerError):
    """No stream knows this request id, or it has been forgotten."""


class AmbiguousId(BridgeError):
    """Several streams or runtimes know this id. The message names them."""


class AlreadyAnswered(AnswerError):
    """Another answer came first."""


class RequestExpired(AnswerError):
    """The interrupt is over: its deadline passed, or its turn ended."""


class WrongAnswerType(AnswerError):
    """A permission was answered as a question, or the reverse."""


class WrongAnswerCount(AnswerError):
    """The answers do not match the questions one for one."""


class AnswerNotOffered(AnswerError):
    """The prompt takes only certain replies or options. The message lists them."""


class RefusedByPolicy(AnswerError):
    """The team's policy does not take this approval. The message says whose it takes."""


class RuntimeOffline(AnswerError):
    """No connector that takes this command is connected to the runtime. Nothing was queued."""


class AnswerUnconfirmed(AnswerError):
    """The answer may have left. It leaves within 60 s, or never."""


class AskConflict(BridgeError):
    """This id belongs to an ask with other content."""


class TooManyAsks(BridgeError):
    """The caller is at its limit of new or waiting asks. Nothing was asked."""


class MalformedTools(BridgeError):
    """A tool definition cannot be read. The message names the place."""


class ToolRefused(BridgeError):
    """A subagent may not make this call. The message is written for the model."""


def first_problem(error: "ValidationError", *root: str) -> str:
    """Pydantic's error in one line. It names the field and the fault, and never the value."""
    first = error.errors(include_input=False, include_url=False)[0]
    place = ".".join(map(str, (*root, *first["loc"])))
    return f"{place}: {first['msg']}" if place else first["msg"]
