"""Writing results, in the format that the file's suffix names."""

import gzip
import json
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from typing import BinaryIO, cast

import numpy as np
import polars as pl

from offbeat.errors import OffbeatError, listing
from offbeat.io.atomic import replacing
from offbeat.io.excel import write_workbook
from offbeat.io.table import distinct_names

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


def write_delimited(frame: pl.DataFrame, file: BinaryIO, separator: str = ",") -> None:
    """Write CSV in which no text, heading included, is a formula."""
    names = distinct_names(_defused(pl.Series(frame.columns)))
    columns = [_flat(column).alias(name) for column, name in zip(frame, names, strict=True)]
    safe = pl.DataFrame([_defused(column) if column.dtype == pl.String else column for column in columns])
    safe.write_csv(file, separator=separator)


def _write_lines(frame: pl.DataFrame, file: BinaryIO) -> None:
    frame.write_ndjson(file)


def _write_array(frame: pl.DataFrame, file: BinaryIO) -> None:
    columns = [_flat(column) for column in frame]
    arrays = [
        c.cast(pl.String).fill_null("").to_numpy().astype(str) if c.to_numpy().dtype == object else c.to_numpy()
        for c in columns
    ]
    np.save(
        file,
        np.rec.fromarrays(arrays, dtype=[(c.name, a.dtype) for c, a in zip(columns, arrays, strict=True)]),
    )


_TEXT: dict[str, Callable[[pl.DataFrame, BinaryIO], object]] = {
    ".csv": write_delimited,
    ".tsv": partial(write_delimited, separator="\t"),
}
_TYPED: dict[str, Callable[[pl.DataFrame, BinaryIO], object]] = {
    ".parquet": pl.DataFrame.write_parquet,
    ".jsonl": _write_lines,
    ".ndjson": _write_lines,
    ".json": lambda frame, file: file.write(frame.write_json().encode()),
    ".xlsx": lambda frame, file: write_workbook(pl.DataFrame([_flat(column) for column in frame]), file),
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


def write_table(frame: pl.DataFrame, path: Path, numbers: Collection[str] = ()) -> None:
    """Write `frame` whole or not at all. Formats with types get the text columns `numbers` as numbers."""
    suffix = output_format(path)
    if suffix in _TYPED:
        frame = frame.with_columns(_as_numbers(frame[name]) for name in numbers if frame.schema.get(name) == pl.String)
        awkward = (pl.Binary, pl.Int128) if suffix != ".parquet" else ()
        frame = frame.with_columns(_flat(column) for column in frame if column.dtype in awkward)
    write = (_TEXT | _TYPED)[suffix]
    with replacing(path) as file:
        if path.suffix.lower() == ".gz":
            with gzip.GzipFile("", "wb", 3, file) as packed:
                write(frame, cast(BinaryIO, packed))
        else:
            write(frame, file)


def _as_numbers(text: pl.Series) -> pl.Series:
    """Convert only if every cell is a plain number, so that nothing is lost."""
    for kind in (pl.Int64, pl.Float64):
        numbers = text.cast(kind, strict=False)
        if numbers.null_count() == text.null_count():
            return numbers
    return text
