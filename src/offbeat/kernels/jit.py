"""Compiling kernels with Numba. All use of its private API is here, and none of it is needed for a right result.

A kernel gets the first of these that works: Numba's cache on top of `CheckedFiles`, its public `cache=True` as it is,
or no cache. Private API may fail in any way, so the handlers here take any exception.
"""

import inspect
import pickle
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

from offbeat.kernels.cache_files import CheckedFiles, source_digest

F = TypeVar("F", bound=Callable[..., object])


class _Entries:
    """Takes the place of Numba's `IndexDataCacheFile`, which would run damaged or stale machine code."""

    def __init__(self, files: CheckedFiles) -> None:
        from numba.core.serialize import dumps

        self._files = files
        self._dumps = dumps

    def load(self, key: object) -> object:
        content = self._files.read(repr(key))
        if content is None:
            return None
        saved_key, data = pickle.loads(content)
        return data if saved_key == key else None

    def save(self, key: object, data: object) -> None:
        self._files.write(repr(key), self._dumps((key, data)))

    def flush(self) -> None:
        """Do nothing, as a bad entry is never loaded and a new one replaces it."""


class _ForgivingCache:
    """Wraps a dispatcher's cache, so that a failure to load or save costs only a compilation."""

    def __init__(self, cache: Any) -> None:
        self._cache = cache

    def __getattr__(self, name: str) -> Any:
        return getattr(self._cache, name)

    def _load_quickly(self, signature: object, context: object) -> object:
        """Load without setting up the whole compiler first, which would be a third of a command's start."""
        from numba.core.runtime import rtsys

        rtsys.initialize(context)
        return self._cache._load_overload(signature, context)

    def load_overload(self, *args: Any, **keywords: Any) -> object:
        with suppress(Exception):
            return self._load_quickly(*args, **keywords)
        with suppress(Exception):
            return self._cache.load_overload(*args, **keywords)
        with suppress(Exception):
            self._cache.flush()  # replaces a damaged index of Numba's own, so that saving works
        return None

    def save_overload(self, *args: Any, **keywords: Any) -> None:
        with suppress(Exception):
            self._cache.save_overload(*args, **keywords)


def _dispatcher(function: Callable[..., object], *, cache: bool) -> Any:
    flags = {"reassoc", "contract", "nsz"}
    return numba.njit(cache=cache, nogil=True, fastmath=flags, error_model="numpy")(function)


def _check_interface(original: object, replacement: object) -> None:
    """Raise unless the two have the same public methods, with the same parameters."""
    if _interface(type(original)) != _interface(type(replacement)):
        raise TypeError(f"{type(original).__name__} has changed.")


def _interface(kind: type) -> dict[str, tuple[str, ...]]:
    methods = inspect.getmembers(kind, inspect.isfunction)
    return {name: tuple(inspect.getargs(method.__code__).args) for name, method in methods if not name.startswith("_")}


def _with_checked_cache(function: Callable[..., object]) -> Any:
    compiled = _dispatcher(function, cache=True)
    cache = compiled._cache
    entries = _Entries(CheckedFiles(Path(cache.cache_path), function))
    _check_interface(cache._cache_file, entries)
    cache._cache_file = entries
    compiled._cache = _ForgivingCache(cache)
    return compiled


def _with_public_cache(function: Callable[..., object]) -> Any:
    with suppress(OSError):  # the sources of a zipped or frozen program cannot be read
        function.__qualname__ += f"_{source_digest(function)[:12]}"  # Numba names its files after it
    compiled = _dispatcher(function, cache=True)
    with suppress(AttributeError):
        compiled._cache = _ForgivingCache(compiled._cache)
    return compiled


def kernel(function: F) -> F:
    """Compile on first use and keep the machine code on disk. Sums may be reordered."""
    for with_cache in (_with_checked_cache, _with_public_cache):
        with suppress(Exception):
            return cast(F, with_cache(function))
    return cast(F, _dispatcher(function, cache=False))  # as when no folder can be written to
