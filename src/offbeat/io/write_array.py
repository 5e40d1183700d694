"""Writing a table as a .npy file of records."""

import struct
from collections.abc import Iterator
from typing import IO, Any, cast

import numpy as np
import polars as pl

from offbeat.errors import OffbeatError
from offbeat.io.display import shortened
from offbeat.io.stacking import as_text, holds
from offbeat.io.write_text import flat

# A .npy file pads each text cell to its column's longest. Up to this size that is let pass, and beyond it while the
# file is at most so many times the size of the values; more would be one odd cell filling the disk.
ARRAY_BYTES, ARRAY_GROWTH = 256 << 20, 200
ARRAY_BLOCK_BYTES = 16 << 20  # converted at a time


def write_array(frames: Iterator[pl.DataFrame], file: IO[bytes]) -> None:
    """Write one array of records, a block at a time, as its padded text can be far larger than the frame."""
    frame = pl.DataFrame([_for_array(column) for column in pl.concat(frames)])
    record = np.dtype([(column.name, _array_type(column)) for column in frame])
    size = record.itemsize * frame.height
    if size > max(ARRAY_BYTES, ARRAY_GROWTH * frame.estimated_size()):
        widest = max(frame.columns, key=lambda name: record[name].itemsize)
        raise OffbeatError(
            f'A .npy file pads every cell of "{shortened(widest, 80)}" to the length of the longest, and would take '
            f"{size / 2**20:,.0f} MB. Write .parquet or .csv instead."
        )
    file.write(_header(record, frame.height))
    for block in frame.iter_slices(max(ARRAY_BLOCK_BYTES // record.itemsize, 1)):
        records = np.empty(block.height, record)
        for column in block:
            records[column.name] = column.to_numpy()
        file.write(records.tobytes())


def _for_array(column: pl.Series) -> pl.Series:
    """Turn into text what NumPy has no type for, and whole numbers that the NaN of a gap would round."""
    column = flat(column)
    if column.dtype.is_integer() and column.has_nulls():
        is_plain = holds(column, pl.Float64())
    elif column.dtype == pl.Boolean:
        is_plain = not column.has_nulls()
    elif isinstance(column.dtype, pl.Datetime):
        is_plain = column.dtype.time_zone in (None, "UTC")
    else:
        is_plain = column.dtype.is_integer() or column.dtype.is_float() or column.dtype == pl.Date
    return column if is_plain else as_text(column).fill_null("")


def _array_type(column: pl.Series) -> np.dtype[Any]:
    if column.dtype == pl.String:
        longest = cast(int, column.str.len_chars().max() or 1)
        return np.dtype(f"U{longest}")
    return cast(np.dtype[Any], column.to_numpy().dtype)


def _header(record: np.dtype[Any], rows: int) -> bytes:
    """Make the header here, as NumPy writes one with names outside Latin-1 only along with a whole array."""
    description = repr({"descr": np.lib.format.dtype_to_descr(record), "fortran_order": False, "shape": (rows,)})
    is_simple = description.isascii() and len(description) < 2**16 - np.lib.format.ARRAY_ALIGN
    version, length_field = (1, struct.Struct("<H")) if is_simple else (3, struct.Struct("<I"))
    magic = np.lib.format.magic(version, 0)
    text = description.encode()
    padding = -(len(magic) + length_field.size + len(text) + 1) % np.lib.format.ARRAY_ALIGN
    text += b" " * padding + b"\n"
    return magic + length_field.pack(len(text)) + text
