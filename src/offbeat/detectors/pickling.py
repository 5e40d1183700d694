"""Pickles and copies of detectors that build networks."""

from functools import cached_property
from typing import Any


class WithoutCaches:
    """Leaves cached properties out of a pickle or a copy. They are built again when first used."""

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in vars(self).items()
            if not isinstance(getattr(type(self), name, None), cached_property)
        }
