"""A file's bytes."""

import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO

from offbeat.errors import OffbeatError
from offbeat.io.limits import check_unpacked

GZIP = b"\x1f\x8b"
PIECE_BYTES = 1 << 20


@contextmanager
def reading(source: object) -> Iterator[None]:
    """Turn a failure to read into an error that names `source`."""
    try:
        yield
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise OffbeatError(f"{source} is a damaged or incomplete gzip file.") from error
    except OSError as error:
        raise OffbeatError(f"Cannot read {source}: {error.strerror or error}.") from error


@contextmanager
def opened(path: Path, source: object) -> Iterator[IO[bytes]]:
    """The file, which is called `source` in errors; "-" is standard input."""
    with reading(source), nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb") as file:
        yield file


def unpacked(data: bytes, source: object) -> bytes:
    """`data`, decompressed if it is gzipped."""
    if not data.startswith(GZIP):
        return data
    content = io.BytesIO()
    with reading(source), gzip.GzipFile(fileobj=io.BytesIO(data)) as file:
        while piece := file.read(PIECE_BYTES):
            content.write(piece)
            check_unpacked(content.tell(), len(data), source)
    return content.getvalue()


def read_bytes(path: Path, source: object) -> bytes:
    """The `unpacked` content of a file."""
    with opened(path, source) as file:
        return unpacked(file.read(), source)
