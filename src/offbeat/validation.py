"""Checks that a stored record is what its class declares. Compiled kernels trust shapes and indexes, so no record
from a file may reach one unchecked."""

import dataclasses
import types
import typing
from functools import cache
from typing import Any, Literal

import numpy as np


class InconsistentError(ValueError):
    """The fields of a stored record do not fit their types or each other. The message names the field."""


def require(condition: object, what: str) -> None:
    """Raise `InconsistentError` unless `condition` holds. `what` names the part that is checked."""
    if not condition:
        raise InconsistentError(what)


def require_shapes(record: object, **shapes: tuple[int | None, ...]) -> None:
    """Require the named arrays of `record` to have those shapes. None stands for any length but 0."""
    for name, wanted in shapes.items():
        shape = getattr(record, name).shape
        fits = len(shape) == len(wanted) and all(
            length > 0 if other is None else length == other for length, other in zip(shape, wanted, strict=True)
        )
        require(fits, f'the shape of "{name}"')


def require_finite(record: object, *names: str) -> None:
    """Require the named arrays or numbers of `record` to hold neither NaN nor infinity."""
    for name in names:
        require(np.isfinite(getattr(record, name)).all(), f'the values of "{name}"')


def require_indexes(record: object, name: str, length: int) -> None:
    """Require the named array of `record` to be a list of distinct ascending positions in something of `length`."""
    indexes = getattr(record, name)
    require(indexes.ndim == 1 and (np.diff(indexes, prepend=-1, append=length) > 0).all(), f'the indexes "{name}"')


def validate(record: Any) -> None:
    """Check each field of a dataclass against its annotation, and then run the record's own `validate`, if any.

    The annotations of users' own detectors are not taken so strictly.
    """
    if type(record).__module__.startswith("offbeat."):
        cls: type = type(record)
        annotations = _annotations(cls)
        for field in dataclasses.fields(record):
            require(_conforms(getattr(record, field.name), annotations[field.name]), f'the type of "{field.name}"')
    if hasattr(record, "validate"):
        record.validate()


@cache
def _annotations(cls: type) -> dict[str, Any]:
    return typing.get_type_hints(cls)


def _conforms(value: Any, annotation: Any) -> bool:
    """Whether `value` is of the annotated type. Records within it were checked when they were built."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if annotation is Any:
        return True
    if origin in (typing.Union, types.UnionType):
        return any(_conforms(value, option) for option in arguments)
    if origin is Literal:
        return isinstance(value, str) and value in arguments
    if origin is list:
        return isinstance(value, list) and all(_conforms(item, arguments[0]) for item in value)
    if origin is dict:
        return isinstance(value, dict) and all(_conforms(item, arguments[1]) for item in value.values())
    if origin is not None:  # an array, such as NDArray[np.float64], whose last argument is or holds the dtype
        dtype = next(iter(typing.get_args(arguments[-1])), arguments[-1])
        return isinstance(value, np.ndarray) and (dtype is Any or value.dtype == dtype)
    if annotation is float:
        return isinstance(value, float) or (type(value) is int and abs(value) < 2**63)
    if annotation is int:
        return type(value) is int
    if typing.Protocol in getattr(annotation, "__bases__", ()):  # its owner checks which record it is
        return dataclasses.is_dataclass(value)
    return isinstance(value, annotation)
