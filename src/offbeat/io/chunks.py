"""A stream of bytes as pieces of text that each end with a whole record."""

import codecs
import os
import re
import select
import stat
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

from offbeat.errors import OffbeatError
from offbeat.io.table import Table

CHUNK_BYTES = 12 << 20
LONGEST_RECORD = 64 << 20
LULL, PATIENCE = 0.02, 0.25  # seconds: a pipe's rows are passed on after such a pause, or at the latest after that


def is_pipe(file: IO[bytes]) -> bool:
    """Whether it can be read only once, and may stay open."""
    try:
        return not stat.S_ISREG(os.fstat(file.fileno()).st_mode)
    except (OSError, AttributeError):  # not a file of the system at all
        return False


def byte_chunks(file: IO[bytes]) -> Iterator[tuple[bytes, bool]]:
    """Each with whether it is the last. A pipe gives what has arrived, without waiting for more."""
    if not is_pipe(file) or os.name == "nt":  # Windows cannot ask a pipe whether it has more
        data = file.read(CHUNK_BYTES)
        while following := file.read(CHUNK_BYTES):
            yield data, False
            data = following
        yield data, True
        return
    while True:
        parts = [os.read(file.fileno(), 1 << 20)]
        due, size = time.monotonic() + PATIENCE, len(parts[0])
        while parts[-1] and size < CHUNK_BYTES and time.monotonic() < due and select.select([file], [], [], LULL)[0]:
            parts.append(os.read(file.fileno(), 1 << 20))
            size += len(parts[-1])
        yield b"".join(parts), not parts[-1]
        if not parts[-1]:
            return


@dataclass(frozen=True)
class Chunk:
    """Whole records."""

    text: str
    lines_before: int
    last: bool


def _whole_records(text: str) -> int:
    """Where the last whole record ends. A line break inside a quoted cell ends none.

    >>> _whole_records('a,b\\n5" nail,c\\nd,"e\\nf')
    14
    """
    end = text.rfind("\n") + 1
    if '"' in text:
        for cell in reversed(
            [m.span() for m in re.finditer(r'(?<![^\n,;|\t]) *+"(?:[^"]++|"")*+(?:"|\Z)', text) if "\n" in m[0]]
        ):
            if cell[0] < end <= cell[1] and (end < cell[1] or cell[1] == len(text)):
                end = text.rfind("\n", 0, cell[0]) + 1
    return end


def text_chunks(chunks: Iterator[tuple[bytes, bool]], table: Table, *, quoted: bool) -> Iterator[Chunk]:
    """Decode as `table.options` say. Unless cells may be `quoted`, every line is a record."""
    encoding, pending, lines, started = table.options.get("encoding") or "utf-8", "", 0, False
    try:
        b"text".decode(encoding, "ignore")  # unlike the next line, this refuses codecs that are not for text
        decoder = codecs.getincrementaldecoder(encoding)()
    except (LookupError, ValueError):
        raise OffbeatError(f'--encoding "{encoding}" is unknown. Common ones are cp1252, utf-16 and gb18030.') from None
    for data, last in chunks:
        try:
            text = pending + decoder.decode(data, last)
        except UnicodeError as error:
            line = lines + pending.count("\n") + data.count(b"\n", 0, getattr(error, "start", 0)) + 1
            raise OffbeatError(
                f"{table.source}, line {line}: this is not {encoding} text. Give its encoding with --encoding "
                "(such as cp1252 or utf-16), or save it as UTF-8."
            ) from None
        text, started = text if started else text.removeprefix("\ufeff"), started or bool(text)
        end = len(text) if last else _whole_records(text) if quoted else text.rfind("\n") + 1
        if len(pending := text[end:]) > LONGEST_RECORD:
            raise OffbeatError(
                f"{table.source}, line {lines + text.count(chr(10), 0, end) + 1}: a record is longer than "
                f"{LONGEST_RECORD >> 20} MB, the limit. Is a quote left open?"
            )
        if end or last:
            yield Chunk(text[:end], lines, last)
            lines += text.count("\n", 0, end)
