"""From stream entries to the events that the rules take. `entries.decode` is the way in."""
