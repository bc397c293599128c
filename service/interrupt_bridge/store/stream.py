"""One stream's store: what can be read of its state, and the parts that others write."""

from interrupt_bridge.store.asks import Asks
from interrupt_bridge.store.away import Away
from interrupt_bridge.store.claims import Claims
from interrupt_bridge.store.commands import Commands
from interrupt_bridge.store.connection import Connection
from interrupt_bridge.store.leases import Leases
from interrupt_bridge.store.reader import Reader
from interrupt_bridge.store.submissions import Submissions


class Store(Reader):
    def __init__(self, connection: Connection, stream: str) -> None:
        super().__init__(connection, stream)
        self.asks = Asks(connection, stream)
        self.away = Away(connection, stream)
        self.claims = Claims(connection, stream)
        self.commands = Commands(connection, stream)
        self.leases = Leases(connection, stream)
        self.submissions = Submissions(connection, stream)
