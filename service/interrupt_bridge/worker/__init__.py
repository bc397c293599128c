"""The FastStream worker: it reads entries, applies the rules and commits the result."""
