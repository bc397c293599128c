"""The bridge's wire formats as pydantic models: `events` in, `updates` out, `commands` back,
and the `history`.

This package depends on pydantic alone.
"""
