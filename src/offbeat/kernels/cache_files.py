"""Machine code on disk, which is used only if it is whole and was compiled from the present sources."""

import hashlib
import inspect
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import llvmlite
import numba
import numpy as np

from offbeat import arrays


@cache
def _folder_digest(folder: Path) -> bytes:
    digest = hashlib.sha256()
    for path in sorted(folder.glob("*.py")):
        if path.is_file():
            digest.update(path.read_bytes())
    return digest.digest()


@cache
def _module_digest(module: Path) -> str:
    versions = (sys.version, numba.__version__, llvmlite.__version__, np.__version__)
    digest = hashlib.sha256(repr(versions).encode())
    digest.update(module.read_bytes())
    digest.update(_folder_digest(module.parent))
    digest.update(_folder_digest(Path(__file__).parent))
    digest.update(Path(arrays.__file__).read_bytes())
    return digest.hexdigest()


def source_digest(function: Callable[..., object]) -> str:
    """Return a hash of the compiler's version and of every module whose code or constants a kernel may use.

    Numba itself looks only at the file that defines the kernel.
    """
    return _module_digest(Path(inspect.getfile(function)))


def _remove(path: Path) -> None:
    """Remove whatever stands in the place of a cache file."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


class CheckedFiles:
    """One kernel's entries. Each is a data file (.nbc) and its checksum (.nbi), under Numba's usual suffixes.

    The checksum covers the data, the entry's key and the sources. So a file that is damaged, stale, half written or
    in another entry's place is a miss, and the next `write` replaces it. No failure of the disk is an error.
    """

    def __init__(self, folder: Path, function: Callable[..., object]) -> None:
        module = function.__module__.rpartition(".")[2]
        name = function.__name__.strip("<>")  # of a lambda; Windows allows neither sign
        self._folder = folder
        self._name = f"{module}.{name}-{function.__code__.co_firstlineno}.{sys.implementation.cache_tag}"
        self._sources = source_digest(function)

    def _paths(self, key: str) -> tuple[Path, Path]:
        entry = hashlib.sha256(key.encode()).hexdigest()[:16]
        return self._folder / f"{self._name}.{entry}.nbc", self._folder / f"{self._name}.{entry}.nbi"

    def _checksum(self, key: str, data: bytes) -> bytes:
        label = repr((self._name, self._sources, key))
        return hashlib.sha256(label.encode() + data).digest()

    def read(self, key: str) -> bytes | None:
        """Return the data that was written under `key`, or None."""
        data_path, checksum_path = self._paths(key)
        with suppress(OSError):
            if data_path.is_file() and checksum_path.is_file():
                data = data_path.read_bytes()
                if checksum_path.read_bytes() == self._checksum(key, data):
                    return data
        return None

    def write(self, key: str, data: bytes) -> None:
        """Keep `data` under `key`, if the disk allows."""
        data_path, checksum_path = self._paths(key)
        try:
            _remove(checksum_path)
            _remove(data_path)
            data_path.write_bytes(data)
            checksum_path.write_bytes(self._checksum(key, data))
        except OSError:
            with suppress(OSError):
                data_path.unlink()  # a part of it would only fill the disk
