"""What a caller of the gateway may do, and the secrets of a browser that has signed in."""

from collections.abc import Mapping
from dataclasses import dataclass

from interrupt_bridge.errors import BridgeError
from interrupt_bridge.store.tokens import (
    LEVELS,
    RIGHTS,
    Level,
    Right,
    Token,
    digest_of,
)

__all__ = [
    "LEVELS",
    "RIGHTS",
    "Forbidden",
    "Grant",
    "Level",
    "Right",
    "SignIn",
    "Token",
    "digest_of",
]


class Forbidden(BridgeError):
    """The token's level is too low."""

    def __init__(self, level: str) -> None:
        super().__init__(f"this needs a token that can {level}")


@dataclass(frozen=True)
class Grant:
    tokens: Mapping[str, Token]
    """By stream."""

    def sees(self, stream: str, runtime: str) -> bool:
        token = self.tokens.get(stream)
        return token is not None and token.covers(runtime)

    def allows(self, level: Right) -> bool:
        """On any of its streams."""
        return any(token.allows(level) for token in self.tokens.values())

    def check(self, level: Right, stream: str) -> None:
        if not self.tokens[stream].allows(level):
            raise Forbidden(level)

    @property
    def holder(self) -> str | None:
        """The token's name, or None for `BRIDGE_GATEWAY_TOKEN`."""
        return next(iter(self.tokens.values())).name

    def sees_all_of(self, stream: str) -> bool:
        return stream in self.tokens and "*" in self.tokens[stream].runtimes


@dataclass(frozen=True)
class SignIn:
    """A browser's two secrets. Neither works without the other.

    A browser sends a cookie to every port of its host, and only this page can read the key.
    """

    cookie: str
    key: str

    @property
    def digest(self) -> str:
        return digest_of(ascii([self.cookie, self.key]))
