"""The bridge's wire formats as pydantic models: `events` in, `updates` out, `commands` back.

This package depends on pydantic alone.
"""
