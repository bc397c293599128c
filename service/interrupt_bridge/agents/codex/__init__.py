"""Codex in a terminal, through the app server that its terminals share."""
