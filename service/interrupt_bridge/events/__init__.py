"""Events: `builders` makes them, and `entries.decode` reads them from the stream."""
