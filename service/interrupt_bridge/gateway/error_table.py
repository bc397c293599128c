"""What each error is to a caller: in A2A, in the interrupt extension, in the API and the inbox."""

from dataclasses import dataclass

from a2a.utils import errors as a2a

from interrupt_bridge.errors import BridgeError


@dataclass(frozen=True)
class Row:
    status: int
    """Of the API's routes."""
    a2a_error: type[a2a.A2AError] = a2a.InvalidParamsError
    code: tuple[str, int] | None = None
    """The interrupt extension's type and code. Without one, it gives `a2a_error` too."""
    words: str | None = None
    """What the inbox tells a person whose answer has failed. Without any, the error's message."""


# The extension's usual codes for the first three types mean other things in A2A 1.0. So ours
# differ: the card lists them, and each error also carries its type.
_NOT_FOUND = "INTERRUPT_REQUEST_NOT_FOUND", -32044
ERRORS = {
    "UnknownRequest": Row(
        404, code=_NOT_FOUND, words="The bridge does not know this prompt. Look for it in History."
    ),
    "AlreadyAnswered": Row(
        409,
        code=_NOT_FOUND,
        words="Another answer came first, so yours was not used. History shows which.",
    ),
    "RequestExpired": Row(
        409,
        code=("INTERRUPT_REQUEST_EXPIRED", -32047),
        words="This prompt is over, so your answer was not used. The agent may ask again.",
    ),
    "WrongAnswerType": Row(409, code=("INTERRUPT_TYPE_MISMATCH", -32048)),
    "RuntimeOffline": Row(
        409,
        a2a.InternalError,
        ("RUNTIME_OFFLINE", -32050),
        "The agent was not connected, so nothing was sent. It is connected now: answer again.",
    ),
    "AnswerUnconfirmed": Row(
        409,
        a2a.InternalError,
        ("ANSWER_UNCONFIRMED", -32051),
        "Your answer is not confirmed yet, and may still take effect.",
    ),
    **dict.fromkeys(("AnswerError", "AnswerNotOffered", "WrongAnswerCount"), Row(409)),
    "RefusedByPolicy": Row(403, a2a.UnsupportedOperationError),
    "AmbiguousId": Row(409),
    "AskConflict": Row(409),
    "TooManyAsks": Row(429),
    "SettingError": Row(400),
    "Forbidden": Row(
        403,
        a2a.UnsupportedOperationError,
        words="Your token may not do this, so nothing was sent. Ask for a token with a higher"
        " level.",
    ),
    "RedisUnavailable": Row(
        503,
        a2a.InternalError,
        words="The bridge could not reach Redis, so nothing was sent. Answer again.",
    ),
    "BridgeError": Row(409, a2a.InternalError),
    # These have no class. They are the guard's refusals, and the page's names for a proxy's.
    "SignedOut": Row(401, words="You are signed out, so nothing was sent. Sign in again."),
    "TooLarge": Row(413, words="Your answer is too long, so nothing was sent. Shorten it."),
    "TooMany": Row(
        429,
        words="Your token has too many requests open, so nothing was sent. Try again in a moment.",
    ),
    "Unreachable": Row(
        502,
        words="The connection failed, so your answer may or may not have arrived. This card will"
        " say which.",
    ),
}
"""By the name of a class. One that is not here has the row of its nearest base."""


def kind_of(error: BridgeError) -> str:
    return next(kind.__name__ for kind in type(error).__mro__ if kind.__name__ in ERRORS)
