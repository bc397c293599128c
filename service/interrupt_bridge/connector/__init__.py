"""Joins any `Runtime` to Redis: the lease, events, commands and reconciling."""
