"""The errors that the bridge raises. Each message names the cause and holds no secret."""


class BridgeError(Exception):
    """The base of all errors here."""


class SettingError(BridgeError):
    """A setting or an argument cannot be used."""


class RedisUnavailable(BridgeError):
    """Redis cannot be reached, or refuses a command."""


class NewerFormat(BridgeError):
    """A later release has written this stream's state."""


class LogGap(BridgeError):
    """The log no longer holds everything after a subscriber's offset."""

    def __init__(self, stream: str, offset: str) -> None:
        super().__init__(f"the log of {stream!r} no longer holds every update after {offset}")
        self.stream = stream
        self.offset = offset
