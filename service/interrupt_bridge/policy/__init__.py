"""A team's policy: its file, and what it says of a prompt. No I/O."""
