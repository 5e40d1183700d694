"""Writing results, in the format that the file's suffix names."""

import gzip
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any, cast

import polars as pl
from polars.io.plugins import register_io_source

from offbeat.errors import OffbeatError, listing
from offbeat.io.atomic import is_stream, replacing
from offbeat.io.display import printable
from offbeat.io.spool import Spool
from offbeat.io.stacking import common_types as common_types
from offbeat.io.stacking import converted, has_infinity, with_text_for
from offbeat.io.table import distinct_names
from offbeat.io.write_array import write_array
from offbeat.io.write_excel import write_workbook
from offbeat.io.write_text import realign, write_sections, write_stream

#: Frames, each with the names of its text columns that formats with types should get as numbers.
Batches = Iterable[tuple[pl.DataFrame, Collection[str]]]
#: Is told the names of columns that come too late for the headings of CSV in a pipe.
LeftOut = Callable[[list[str]], None]

SPOOL_IN_MEMORY = 32 << 20  # bytes of waiting batches; more go to disk


def beside(own: pl.DataFrame, results: pl.DataFrame) -> pl.DataFrame:
    """The input's columns, then the results; an input column with a result's name is renamed, not lost."""
    names = (f"{name} (input)" if name in results.columns else name for name in own.columns)
    return own.rename(dict(zip(own.columns, distinct_names(names), strict=True))).hstack(results)


def _write_parquet(frames: Iterator[pl.DataFrame], file: IO[bytes]) -> None:
    first = next(frames)
    source = register_io_source(lambda *_: chain([first], frames), schema=first.schema)
    source.sink_parquet(file)


def _write_lines(frames: Iterator[pl.DataFrame], file: IO[bytes]) -> None:
    for frame in frames:
        file.write(frame.write_ndjson().encode())


def _write_list(frames: Iterator[pl.DataFrame], file: IO[bytes]) -> None:
    for i, frame in enumerate(frames):
        file.write(f"{',' if i else '['}{frame.write_json()[1:-1]}".encode())
    file.write(b"]")


_TEXT = {".csv": ",", ".tsv": "\t"}
_JSON = {".jsonl": _write_lines, ".ndjson": _write_lines, ".json": _write_list}
_TYPED: dict[str, Callable[[Iterator[pl.DataFrame], IO[bytes]], None]] = {
    ".parquet": _write_parquet,
    **_JSON,
    ".xlsx": write_workbook,
    ".npy": write_array,
}


class _Terminal:
    """Passes whole lines of text on to a terminal, with their control characters spelt out."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file

    def write(self, text: bytes) -> None:
        self.file.write(printable(str(text, "utf-8"), keep="\n\t").encode())

    def flush(self) -> None:
        self.file.flush()


def output_format(path: Path) -> str:
    """The suffix that picks the format of `path`, less any `.gz`."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if not suffix and is_stream(path):
        return ".csv"
    if suffix not in _TEXT | _TYPED:
        raise OffbeatError(
            f"Cannot tell which format {path} should have. End it with one of {listing(_TEXT | _TYPED)}."
        )
    return suffix


def _refuse_late_columns(names: list[str]) -> None:
    raise OffbeatError(f"The field {listing(names)} first comes after the headings were written. Write to a file.")


def write_table(frames: Batches, path: Path, left_out: LeftOut = _refuse_late_columns) -> None:
    """Write the batches as one file with the columns of all, whole or not at all; or pass them on to a stream."""
    suffix = output_format(path)
    is_packed = path.suffix.lower() == ".gz"
    folder = None if is_stream(path) else path.resolve().parent
    with replacing(path) as file:
        if file.isatty() and (is_packed or suffix not in _TEXT | _JSON):
            raise OffbeatError(f"{path} is a terminal, and its format is not text. Write to a file.")
        if folder and suffix in _TEXT:
            _write_text_file(frames, file, _TEXT[suffix], folder, is_packed=is_packed)
            return
        with _gzipped(file, "wb", is_packed=is_packed) as inner:
            write_frames(frames, inner, suffix, spool=folder, left_out=left_out)


def _gzipped(file: IO[bytes], mode: str, *, is_packed: bool) -> AbstractContextManager[Any]:
    return gzip.GzipFile("", mode, 3, file) if is_packed else nullcontext(file)


def _write_text_file(frames: Batches, file: IO[bytes], separator: str, folder: Path, *, is_packed: bool) -> None:
    """Write the rows as they come, and only if their columns turn out to differ, once more under all the headings."""
    with _gzipped(file, "wb", is_packed=is_packed) as inner:
        sections = write_sections((frame for frame, _ in frames), inner, separator)
    if all(section.columns == sections[0].columns for section in sections):
        return
    headings = _in_order([section.columns for section in sections])
    with tempfile.TemporaryFile(dir=folder) as ragged:
        file.seek(0)
        with _gzipped(file, "rb", is_packed=is_packed) as inner:
            shutil.copyfileobj(inner, ragged)
        ragged.seek(0)
        file.seek(0)
        file.truncate()
        with _gzipped(file, "wb", is_packed=is_packed) as inner:
            realign(ragged, sections, inner, headings, separator)


def _in_order(layouts: Sequence[list[str]]) -> list[str]:
    """List the names as they first come, but keep at the end those that end every batch: the results."""
    ending: list[str] = []
    for names in zip(*map(reversed, layouts), strict=False):
        if len(set(names)) > 1:
            break
        ending.append(names[0])
    at_end = set(ending)
    others = dict.fromkeys(name for layout in layouts for name in layout if name not in at_end)
    return [*others, *reversed(ending)]


def write_frames(
    frames: Batches,
    file: IO[bytes],
    suffix: str,
    *,
    spool: Path | None = None,
    types: pl.Schema | None = None,
    left_out: LeftOut = _refuse_late_columns,
) -> None:
    """Write the batches to an open file, in the format that `suffix` names.

    CSV and TSV are passed on at once, so they have the first batch's columns; `left_out` is told of later ones.
    Other formats need one type for each column, so the batches first wait in the folder `spool`. A column takes
    its type from `types`, if that is given, unless the type would change one of its values: then it becomes text.
    """
    if file.isatty():
        file = cast(IO[bytes], _Terminal(file))
    if suffix in _TEXT:
        write_stream((frame for frame, _ in frames), file, _TEXT[suffix], left_out)
        return
    with tempfile.SpooledTemporaryFile(SPOOL_IN_MEMORY, dir=str(spool) if spool else None) as temporary:
        waiting = Spool(temporary)
        for frame, numbers in frames:
            if suffix in _JSON:
                frame, numbers = _keeping_infinity(frame, numbers)
            waiting.add(frame, numbers)
        settled = waiting.types(types)
        order = _in_order([schema.names() for schema in ([types] if types else waiting.schemas)])
        ordered = pl.Schema({name: with_text_for(partial(_lacks, suffix), settled[name]) for name in order})
        try:
            _TYPED[suffix](waiting.frames(ordered), file)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise OSError(str(error).splitlines()[0]) from error


def _lacks(suffix: str, dtype: Any) -> bool:
    """Whether a format has no way to write values of that type."""
    if suffix == ".parquet":
        return isinstance(dtype, pl.Struct) and not dtype.fields
    return dtype in (pl.Binary, pl.Int128, pl.UInt128)


def _keeping_infinity(frame: pl.DataFrame, numbers: Collection[str]) -> tuple[pl.DataFrame, list[str]]:
    """Make or keep as text the numbers of columns that hold an infinity, which JSON would turn into null."""
    infinite = [column for column in frame if has_infinity(column)]
    spelt = [converted(column, with_text_for(lambda dtype: dtype.is_float(), column.dtype)) for column in infinite]
    schema = frame.schema
    texts = [frame[name] for name in numbers if schema.get(name) == pl.String]
    finite = [text.name for text in texts if not text.str.contains("^[-+]?[iI]").any()]
    return frame.with_columns(spelt), finite
