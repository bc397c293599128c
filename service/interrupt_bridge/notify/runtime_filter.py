"""Which runtimes a notifier's targets hear of, and the name that each target goes by."""

from collections.abc import Sequence

from interrupt_bridge.store.tokens import Token, digest_of


class RuntimeFilter:
    def __init__(self, globs: Sequence[str]) -> None:
        self._globs = sorted(globs) or ["*"]
        # They match as a token's do.
        self.covers = Token(name=None, can="read", runtimes=tuple(self._globs)).covers

    def name_for(self, kind: str, url: str) -> str:
        """Notifiers that send the same to the same place share a name, and so stand by."""
        return f"{kind}-{digest_of(ascii([url, *self._globs]))[:10]}"
