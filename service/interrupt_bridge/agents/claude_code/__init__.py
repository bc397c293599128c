"""Claude Code in a terminal, through its hooks."""
