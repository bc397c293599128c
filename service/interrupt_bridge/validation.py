"""Pydantic's errors, in one line."""

from pydantic import ValidationError


def first_problem(error: ValidationError, *root: str) -> str:
    """Names the field and the fault, and never quotes the value."""
    first = error.errors(include_input=False, include_url=False)[0]
    place = ".".join(map(str, (*root, *first["loc"])))
    return f"{place}: {first['msg']}" if place else first["msg"]
