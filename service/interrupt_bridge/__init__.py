"""Shows each prompt of a coding agent once, and resolves it once."""
