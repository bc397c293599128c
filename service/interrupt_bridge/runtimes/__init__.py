"""Connectors: they append a runtime's events and carry out commands, and hold no rule."""
