"""Errors that the user can mend."""

from collections.abc import Iterable
from difflib import get_close_matches


class OffbeatError(ValueError):
    """Something is wrong with the input; the message names what, and how to put it right."""


class MissingColumnError(OffbeatError):
    """The data lacks a column that was named, or that the model needs."""


class ModelFileError(OffbeatError):
    """A model file is missing, damaged, foreign or too new."""


def listing(names: Iterable[str], most: int = 8) -> str:
    """Quote some names for a message.

    >>> listing("abc", most=2)
    '"a", "b" and 1 more'
    """
    names = list(names)
    shown = ", ".join(f'"{name}"' for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def choices(wrong: str, valid: Iterable[str]) -> str:
    """The end of a message about an unknown name: the likeliest meaning, then the valid names."""
    valid = list(valid)
    close = get_close_matches(wrong, valid, n=1)
    return (f'Did you mean "{close[0]}"? ' if close else "") + f"Choose from {listing(valid, 24)}."
