"""Errors that the user can mend."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class OffbeatError(ValueError):
    """Something is wrong with the input; the message names what, and how to put it right."""


class MissingColumnError(OffbeatError):
    """The data lacks a column that was named, or that the model needs."""


class ModelFileError(OffbeatError):
    """A model file is missing, damaged, foreign or too new."""


EXTRAS = {  # what each is for people, and the modules that it brings
    "deep": ("PyTorch", ["torch"]),
    "vision": ("a pretrained network for photographs", ["torch", "transformers", "huggingface_hub"]),
    "serve": ("FastAPI and Uvicorn", ["fastapi", "prometheus_client", "starlette", "uvicorn"]),
    "cluster": ("Dask", ["dask", "distributed", "fsspec"]),
}


@contextmanager
def needing(extra: str, subject: str) -> Iterator[None]:
    """Turn a failed import of one of an extra's modules into the command that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        what, modules = EXTRAS[extra]
        if str(error.name).partition(".")[0] not in modules:
            raise
        raise OffbeatError(  # Offbeat is not on PyPI, so its name alone would find a stranger's package or none
            f'{subject} needs {what}. In a clone of Offbeat, run: pip install ".[{extra}]"; '
            f'or with the URL of its repository: pip install "offbeat[{extra}] @ git+URL"'
        ) from None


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
