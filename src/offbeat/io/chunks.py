"""A stream of bytes as pieces of text that each end with a whole line."""

import codecs
import os
import queue
import stat
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import IO

from offbeat.errors import OffbeatError
from offbeat.io.table import Table

CHUNK_BYTES = 12 << 20
LONGEST_RECORD = 64 << 20
LULL, PATIENCE = 0.02, 0.25  # seconds: a pipe's rows are passed on after such a pause, or at the latest after that
PIPE_BYTES = 64 << 10  # in one read from a pipe, which seldom holds more
PIECES_AHEAD = 200  # of those, read while a batch is scored: about one more batch


def is_pipe(file: IO[bytes]) -> bool:
    """Whether it can be read only once, and may stay open."""
    try:
        return not stat.S_ISREG(os.fstat(file.fileno()).st_mode)
    except (OSError, AttributeError):  # not a file of the system at all
        return False


def byte_chunks(file: IO[bytes]) -> Iterator[tuple[bytes, bool]]:
    """Each with whether it is the last. A pipe gives what has arrived, without waiting for more."""
    if is_pipe(file):
        yield from _pipe_chunks(file)
        return
    data = file.read(CHUNK_BYTES)
    while following := file.read(CHUNK_BYTES):
        yield data, False
        data = following
    yield data, True


class _PipeReader(threading.Thread):
    """Waits on a pipe, so that its caller can wait with a timeout. Windows has no `select` for pipes."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(name="offbeat-pipe", daemon=True)
        self._descriptor = os.dup(file.fileno())  # the file may be closed, and its number reused, during a read
        self._pieces: queue.Queue[bytes | OSError] = queue.Queue(PIECES_AHEAD)
        self._is_wanted = True

    def run(self) -> None:
        try:
            while self._is_wanted:
                piece = os.read(self._descriptor, PIPE_BYTES)
                self._pieces.put(piece)
                if not piece:
                    break
        except OSError as error:
            self._pieces.put(error)
        finally:
            os.close(self._descriptor)

    def piece(self, timeout: float) -> bytes | None:
        """The next bytes, which are empty at the end; None if none come within `timeout` seconds."""
        try:
            piece = self._pieces.get(timeout=timeout)
        except queue.Empty:
            return None
        if isinstance(piece, OSError):
            raise piece
        return piece

    def abandon(self) -> None:
        """Let the thread end after the read that it is in."""
        self._is_wanted = False
        with suppress(queue.Empty):
            while True:
                self._pieces.get_nowait()


def _pipe_chunks(file: IO[bytes]) -> Iterator[tuple[bytes, bool]]:
    reader = _PipeReader(file)
    reader.start()
    try:
        last = False
        while not last:
            piece = reader.piece(PATIENCE)  # on Windows, Ctrl-C cannot break a wait that has no end
            if piece is None:
                continue
            data = bytearray(piece)
            due = time.monotonic() + PATIENCE
            while piece and len(data) < CHUNK_BYTES and time.monotonic() < due:
                piece = reader.piece(LULL)
                data += piece or b""
            last = piece == b""
            yield bytes(data), last
    finally:
        reader.abandon()


@dataclass(frozen=True)
class Chunk:
    """Whole lines."""

    text: str
    lines_before: int
    last: bool


def check_record_length(length: int, source: str, line: int) -> None:
    """Refuse a record that starts at that line and has reached `length` characters, if those are too many."""
    if length > LONGEST_RECORD:
        raise OffbeatError(
            f"{source}, line {line}: a record is longer than {LONGEST_RECORD >> 20} MB, the limit. "
            "Is a quote left open?"
        )


def _ends_lines_with_returns(start: str) -> bool | None:
    """Whether a file's lines end with a lone CR, as on old Macs; None if its `start` has no whole line."""
    if "\r" in start[:-2] and "\n" not in start[:-2]:
        return True
    return False if "\n" in start else None


def text_chunks(chunks: Iterator[tuple[bytes, bool]], table: Table, *, quoted: bool) -> Iterator[Chunk]:
    """Decode as `table.options` say. If cells may be `quoted`, a lone CR ends a line only in a file with no LF."""
    encoding, pending, lines, started = table.options.get("encoding") or "utf-8", "", 0, False
    try:
        b"text".decode(encoding, "ignore")  # unlike the next line, this refuses codecs that are not for text
        decoder = codecs.getincrementaldecoder(encoding)()
    except (LookupError, ValueError):
        raise OffbeatError(f'--encoding "{encoding}" is unknown. Common ones are cp1252, utf-16 and gb18030.') from None
    lone_returns = None if quoted else False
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
        if lone_returns is None:
            lone_returns = _ends_lines_with_returns(text)
        if lone_returns:
            text = text.replace("\r", "\n")
        end = len(text) if last else text.rfind("\n") + 1
        chunk, pending = Chunk(text[:end], lines, last), text[end:]
        lines += text.count("\n", 0, end)
        check_record_length(len(pending), table.source, lines + 1)
        if end or last:
            yield chunk
