"""Writing results, in the format that the file's suffix names."""

import gzip
import io
import json
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import IO, BinaryIO, cast

import numpy as np
import polars as pl
from polars.io.plugins import register_io_source

from offbeat.errors import OffbeatError, listing
from offbeat.io.atomic import replacing
from offbeat.io.excel import MOST_ROWS, write_workbook
from offbeat.io.stacking import stacked
from offbeat.io.table import distinct_names
from offbeat.kernels import each

#: Frames, each with the names of its text columns that formats with types should get as numbers.
Batches = Iterable[tuple[pl.DataFrame, Collection[str]]]

_FORMULA = r"^(\s*[-+=@]|[\t\r])"
_HARMLESS = r"^\s*[-+][$€£]?[\d.,'\s]*([eE][-+]?\d+)?\s?[%$€£]?$"  # a signed number


def beside(own: pl.DataFrame, results: pl.DataFrame) -> pl.DataFrame:
    """The input's columns, then the results; an input column with a result's name is renamed, not lost."""
    names = (f"{name} (input)" if name in results.columns else name for name in own.columns)
    return own.rename(dict(zip(own.columns, distinct_names(names), strict=True))).hstack(results)


def _defused(text: pl.Series) -> pl.Series:
    """Put an apostrophe before cells that a spreadsheet would run."""
    suspects = text.str.contains(_FORMULA).arg_true()
    cells = text.gather(suspects)
    risky = ~cells.str.contains(_HARMLESS)
    return text.clone().scatter(suspects.filter(risky), "'" + cells.filter(risky)) if risky.any() else text


def _flat(column: pl.Series) -> pl.Series:
    """Text for values that a single cell cannot hold."""
    if column.dtype.is_nested():
        cells = [None if v is None else json.dumps(v, default=str, ensure_ascii=False) for v in column.to_list()]
        return pl.Series(column.name, cells, pl.String)
    if column.dtype == pl.Duration:
        return column.dt.to_string()
    if column.dtype == pl.Binary:
        return column.bin.encode("hex")
    return column.cast(pl.String) if column.dtype in (pl.Categorical, pl.Enum, pl.Int128) else column


def _write_text(frames: Iterable[pl.DataFrame], file: IO[bytes], separator: str) -> None:
    """Write CSV in which no text, heading included, is a formula. Each frame is passed on at once."""
    headings = None
    for frame in frames:
        if headings not in (None, frame.columns):
            new = listing(name for name in frame.columns if name not in (headings or ()))
            raise OffbeatError(
                f"The field {new} first comes after the headings were written. Write .parquet or .jsonl."
            )
        names = distinct_names(_defused(pl.Series(frame.columns)))
        columns = [_flat(column).alias(name) for column, name in zip(frame, names, strict=True)]
        safe = pl.DataFrame(
            each(lambda one: _defused(one) if one.dtype == pl.String else one, columns, worth=len(frame) > 5000)
        )
        safe.write_csv(text := io.BytesIO(), separator=separator, include_header=headings is None)
        file.write(text.getbuffer())
        file.flush()
        headings = frame.columns


def _write_parquet(frames: Iterator[pl.DataFrame], file: BinaryIO) -> None:
    first = next(frames)
    source = register_io_source(lambda *_: chain([first], frames), schema=first.schema)
    source.sink_parquet(file)


def _write_lines(frames: Iterator[pl.DataFrame], file: BinaryIO) -> None:
    for frame in frames:
        file.write(frame.write_ndjson().encode())


def _write_list(frames: Iterator[pl.DataFrame], file: BinaryIO) -> None:
    for i, frame in enumerate(frames):
        file.write(f"{',' if i else '['}{frame.write_json()[1:-1]}".encode())
    file.write(b"]")


def _write_workbook(frames: Iterator[pl.DataFrame], file: BinaryIO) -> None:
    kept, rows = [], 0
    while rows <= MOST_ROWS and (frame := next(frames, None)) is not None:  # one more is enough to be refused
        kept.append(frame)
        rows += len(frame)
    write_workbook(pl.DataFrame([_flat(column) for column in pl.concat(kept)]), file)


def _write_array(frames: Iterator[pl.DataFrame], file: BinaryIO) -> None:
    columns = [_flat(column) for column in pl.concat(frames)]
    arrays = [
        c.cast(pl.String).fill_null("").to_numpy().astype(str) if c.to_numpy().dtype == object else c.to_numpy()
        for c in columns
    ]
    np.save(
        file,
        np.rec.fromarrays(arrays, dtype=[(c.name, a.dtype) for c, a in zip(columns, arrays, strict=True)]),
    )


_TEXT = {".csv": ",", ".tsv": "\t"}
_TYPED: dict[str, Callable[[Iterator[pl.DataFrame], BinaryIO], object]] = {
    ".parquet": _write_parquet,
    ".jsonl": _write_lines,
    ".ndjson": _write_lines,
    ".json": _write_list,
    ".xlsx": _write_workbook,
    ".npy": _write_array,
}


def output_format(path: Path) -> str:
    """The suffix that picks the format of `path`, less any `.gz`."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if not suffix and path.exists() and not path.is_file():  # a pipe or device
        return ".csv"
    if suffix not in _TEXT | _TYPED:
        raise OffbeatError(
            f"Cannot tell which format {path} should have. End it with one of {listing(_TEXT | _TYPED)}."
        )
    return suffix


def write_table(frames: Batches, path: Path) -> None:
    """Write the batches as one file, whole or not at all."""
    suffix = output_format(path)
    with replacing(path) as file:
        packed = path.suffix.lower() == ".gz"
        with gzip.GzipFile("", "wb", 3, file) if packed else nullcontext(file) as inner:
            write_frames(
                frames,
                cast(BinaryIO, inner),
                suffix,
                spool=path.resolve().parent if path.is_file() or not path.exists() else None,
            )


def write_frames(
    frames: Batches, file: IO[bytes], suffix: str, *, spool: Path | None = None, types: pl.Schema | None = None
) -> None:
    """A format with types needs one for each column of all batches, so those first wait in the folder `spool`."""
    if suffix in _TEXT:
        _write_text((frame for frame, _ in frames), file, _TEXT[suffix])
        return
    awkward = (pl.Binary, pl.Int128) if suffix != ".parquet" else ()
    with tempfile.SpooledTemporaryFile(32 << 20, dir=str(spool) if spool else None) as waiting:
        sizes, schemas = [], []
        for frame, numbers in frames:
            frame = frame.with_columns(_flat(column) for column in frame if column.dtype in awkward)
            schemas.append(
                pl.Schema(
                    frame.schema | {n: _number_type(frame[n]) for n in numbers if frame.schema.get(n) == pl.String}
                )
            )
            frame.write_ipc(packed := io.BytesIO(), compression="lz4")
            sizes.append(waiting.write(packed.getbuffer()))
        waiting.seek(0)
        common = types or common_types(schemas)

        def typed() -> Iterator[pl.DataFrame]:
            for size in sizes:
                frame = pl.read_ipc(waiting.read(size))
                flat = [_flat(c) for c in frame if c.dtype.is_nested() and common[c.name] == pl.String]
                numbers = [c.cast(common[c.name]) for c in frame if c.dtype == pl.String != common[c.name]]
                yield stacked([pl.DataFrame(schema=common), frame.with_columns(*flat, *numbers)])

        try:
            _TYPED[suffix](typed(), cast(BinaryIO, file))
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise OSError(str(error).splitlines()[0]) from error


def common_types(schemas: Iterable[pl.Schema]) -> pl.Schema:
    """For each column, a type that holds its values in all of the batches."""
    distinct = {repr(schema): schema for schema in schemas}
    return stacked([pl.DataFrame(schema=schema) for schema in distinct.values()]).schema


def _number_type(text: pl.Series) -> pl.DataType:
    """A type of number only if every cell is a plain one, so that nothing is lost."""
    kinds = (
        kind for kind in (pl.Int64(), pl.Float64()) if text.cast(kind, strict=False).null_count() == text.null_count()
    )
    return next(kinds, pl.String())
