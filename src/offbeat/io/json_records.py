"""JSON Lines, and JSON lists of records."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from decimal import Decimal
from functools import partial
from itertools import chain, islice
from typing import Any

import polars as pl

from offbeat.errors import OffbeatError, listing
from offbeat.io.chunks import Chunk
from offbeat.io.records import TOO_DEEP, TooManyCellsError, from_records
from offbeat.io.table import Table, made_up_name, numbered

MOST_RECORDS = 400_000  # in a batch, however short they are; each takes a few hundred bytes as a dictionary
# A number that may have more digits than a float, which is printed with up to 17: more, or a fraction after 12.
_EIGHTEEN_DIGITS = [rf"[1-9][0-9]{{{whole - 1}}}\.[0-9]{{{18 - whole}}}" for whole in range(1, 12)]
_LONG_NUMBER = "|".join([r"\.0*[1-9][0-9]{17}", *_EIGHTEEN_DIGITS, r"[0-9]{12}\.[0-9]"])
Record = dict[str, Any]


def _object(repeated: set[str], pairs: list[tuple[str, Any]]) -> Record:
    """A JSON object that keeps every value. Of a key's different values the last has its name, as is usual."""
    record = dict(pairs)
    if len(record) == len(pairs):
        return record
    earlier = [(key, value) for key, value in pairs if value is not record[key] and value != record[key]]
    repeated.update(key for key, _ in earlier)
    names = numbered([*record, *(key for key, _ in earlier)])
    values = [*record.values(), *(value for _, value in earlier)]
    return dict(zip(names, values, strict=True))


def _float_or_text(number: str) -> float | str:
    """A JSON number with a fraction stays text if a float would round it."""
    value = float(number)
    if repr(value) == number or "e" in number.lower() or not re.search(_LONG_NUMBER, number):
        return value
    return value if Decimal(repr(value)) == Decimal(number) else number


def _invalid(error: ValueError | RecursionError, source: str, line: int) -> OffbeatError:
    """The error for JSON that starts at that line of `source`."""
    if isinstance(error, RecursionError):
        return OffbeatError(f"{source}, line {line}: not valid JSON. {TOO_DEEP}")
    line += getattr(error, "lineno", 1) - 1
    return OffbeatError(f"{source}, line {line}: not valid JSON ({getattr(error, 'msg', error)}).")


def parse_json(text: str | bytes, source: str, line: int = 1) -> Any:
    """The value in `text`, which starts at that line of `source`. A key with two values is refused."""
    repeated: set[str] = set()
    try:
        value = json.loads(text, object_pairs_hook=partial(_object, repeated))
    except (ValueError, RecursionError) as error:
        raise _invalid(error, source, line) from None
    if repeated:
        raise OffbeatError(f"In {source}, one record has different values for {listing(sorted(repeated), 3)}.")
    return value


class _Parser:
    """Reads the records of one file, and gathers what there is to say about them."""

    def __init__(self, source: str) -> None:
        self.source = source
        self._repeated: set[str] = set()
        self._faults: list[str] = []
        self._decoder = json.JSONDecoder(object_pairs_hook=partial(_object, self._repeated))

    def prepare_for(self, text: str) -> None:
        """Check each number for rounding only in a `text` that calls for it, as that is slow."""
        has_long_numbers = pl.Series([text]).str.contains(_LONG_NUMBER).item()
        parse_float = _float_or_text if has_long_numbers else float
        self._decoder = json.JSONDecoder(object_pairs_hook=partial(_object, self._repeated), parse_float=parse_float)

    def value(self, text: str, line: int) -> Any:
        try:
            return self._decoder.decode(text)
        except (ValueError, RecursionError) as error:
            raise _invalid(error, self.source, line) from None

    def _not_a_record(self, line: int) -> OffbeatError:
        return OffbeatError(f'{self.source}, line {line}: each record must be an object like {{"name": value}}.')

    def list_of_records(self, text: str, line: int) -> list[Record]:
        records: list[Record] = self.value(text, line)
        if not all(isinstance(record, dict) for record in records):
            raise self._not_a_record(line)
        return records

    def record(self, text: str, line: int) -> Record:
        try:
            record, end = self._decoder.raw_decode(text)  # much quicker than `decode` on a short line
        except (ValueError, RecursionError):
            record, end = None, 0
        if end < len(text):
            record = self.value(text, line)
        if not isinstance(record, dict):
            raise self._not_a_record(line)
        return record

    def record_or_empty(self, text: str, line: int) -> Record:
        """For a live pipe, which must outlast a faulty line and still answer it."""
        try:
            record = self.record(text, line)
        except OffbeatError as error:
            self._faults.append(str(error))
            return {}
        return record

    def fitting_or_empty(self, record: Record) -> Record:
        """Likewise for a record that is past a limit."""
        try:
            from_records([record])
        except OffbeatError as error:
            self._faults.append(f"{self.source}: {error}")
            return {}
        return record

    def notices(self) -> list[str]:
        """About the records since the last call."""
        notices = []
        if self._repeated:
            notices.append(
                f"Some records of {self.source} have different values for one key: {listing(sorted(self._repeated), 3)}"
                '. The last has its name, and the others are in columns numbered like "name (2)".'
            )
        if self._faults:
            notices.append(f"Took {len(self._faults):,} faulty line(s) for empty rows. {self._faults[0]}")
        self._repeated.clear()
        self._faults.clear()
        return notices


def _lines(chunk: Chunk, parse: Callable[[str, int], Record], check_held: Callable[[int], None]) -> Iterator[Record]:
    lines = chunk.text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    check_held(max(map(len, lines)))
    for number, line in enumerate(lines, chunk.lines_before + 1):
        if line and not line.isspace():
            yield parse(line, number)


def _frames(records: list[Record], source: str) -> list[pl.DataFrame]:
    """One frame, or several if the records are too sparse for one. Each record has a row, even with no fields."""
    try:
        frame = from_records(records)
    except TooManyCellsError:
        half = len(records) // 2
        return _frames(records[:half], source) + _frames(records[half:], source)
    except OffbeatError as error:
        raise OffbeatError(f"{source}: {error}") from None
    return [frame if frame.width else pl.DataFrame(height=len(records))]


def json_batches(chunks: Iterator[Chunk], blank: Table, check_held: Callable[[int], None]) -> Iterator[Table]:
    """JSON Lines in batches, or one JSON list. `check_held` may refuse the length of a line, or of the list.

    Every batch has the fields of the first, and any others that its own records have.
    """
    parser = _Parser(blank.source)
    names: list[str] = []
    for chunk in chunks:
        forgiving = blank.live and bool(names)
        if not names and chunk.text.lstrip().startswith("["):
            text = _whole_text(chain([chunk], chunks), check_held)
            parser.prepare_for(text)
            records = iter(parser.list_of_records(text, chunk.lines_before + 1))
        else:
            parser.prepare_for(chunk.text)
            records = _lines(chunk, parser.record_or_empty if forgiving else parser.record, check_held)
        while some := list(islice(records, MOST_RECORDS)):
            try:
                frames = _frames(some, blank.source)
            except OffbeatError:
                if not forgiving:
                    raise
                frames = _frames([parser.fitting_or_empty(record) for record in some], blank.source)
            del some
            for frame in frames:
                continued = bool(names)
                names = names or frame.columns or [made_up_name(0)]
                frame = _with_first(names, frame)
                yield replace(blank, frame=frame, records=True, continued=continued, notices=parser.notices())


def _whole_text(chunks: Iterator[Chunk], check_held: Callable[[int], None]) -> str:
    texts, length = [], 0
    for chunk in chunks:
        texts.append(chunk.text)
        length += len(chunk.text)
        check_held(length)
    return "".join(texts)


def _with_first(names: list[str], frame: pl.DataFrame) -> pl.DataFrame:
    """`frame` with the columns `names` in front; those that it lacks are empty."""
    absent = pl.repeat(None, frame.height, eager=True)
    return pl.DataFrame(dict.fromkeys(names, absent) | frame.to_dict())
