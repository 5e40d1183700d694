"""A file's bytes."""

import gzip
import sys
import zlib
from pathlib import Path

from offbeat.errors import OffbeatError


def unpacked(data: bytes, source: object) -> bytes:
    """`data`, decompressed if it is gzipped."""
    try:
        return gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise OffbeatError(f"{source} is a damaged or incomplete gzip file.") from error


def read_bytes(path: Path, source: object) -> bytes:
    """The `unpacked` content of a file, which is called `source` in errors; "-" is standard input."""
    try:
        return unpacked(sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes(), source)
    except OSError as error:
        raise OffbeatError(f"Cannot read {source}: {error.strerror}.") from error
