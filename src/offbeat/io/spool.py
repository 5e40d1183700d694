"""Batches that wait on disk until each column's type is settled for all of them."""

import io
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import IO

import polars as pl

from offbeat.io.stacking import LARGEST_EXACT_INTEGER, conformed, exact_types, filled_types, same_numbers
from offbeat.io.write_text import THREADED_ROWS
from offbeat.kernels import each

FLOAT_DIGITS = 15  # any number with so few comes back from a float unchanged

# Parsers take these for numbers, but they are how codes look: 007, +4930123, 12E3.
_CODE = r"^(\+[0-9]+$|-?0[0-9]|[0-9]+[eE][0-9])"
# A float as `numpy.savetxt` prints it, with more digits than it has.
_FLOAT_IN_FULL = r"^-?[0-9]\.[0-9]{18}e[-+][0-9]{2}$"
_SMALLEST_FULL_FLOAT = 1e-307  # below it, floats have fewer digits


@dataclass
class Spool:
    """Batches in a temporary `file`, to be read back with the same columns and types."""

    file: IO[bytes]
    sizes: list[int] = field(default_factory=list)
    number_types: list[dict[str, pl.DataType]] = field(default_factory=list)  # of each batch's text columns
    schemas: list[pl.Schema] = field(default_factory=list)  # the distinct ones
    filled_schemas: list[pl.Schema] = field(default_factory=list)  # likewise, without the empty columns

    def add(self, frame: pl.DataFrame, numbers: Collection[str]) -> None:
        """Keep a batch. The text columns named in `numbers` become numbers if that changes no value."""
        own = frame.schema
        names = [name for name in numbers if own.get(name) == pl.String]
        dtypes = each(_number_type, [frame[name] for name in names], worth=frame.height > THREADED_ROWS)
        number_types = dict(zip(names, dtypes, strict=True))
        schema = pl.Schema(own | number_types)
        filled_schema = pl.Schema({name: schema[name] for name in filled_types(frame)})
        if schema not in self.schemas:
            self.schemas.append(schema)
        if filled_schema not in self.filled_schemas:
            self.filled_schemas.append(filled_schema)
        packed = io.BytesIO()
        frame.write_ipc(packed, compression="lz4")
        self.sizes.append(self.file.write(packed.getbuffer()))
        self.number_types.append(number_types)

    def types(self, wanted: pl.Schema | None = None) -> pl.Schema:
        """Settle the types. One that is `wanted` is taken if it holds the column's values, and otherwise text."""
        if wanted is not None:
            return exact_types([wanted], [wanted], self._with_numbers)
        if len(self.schemas) == 1:
            return self.schemas[0]
        return exact_types(self.schemas, self.filled_schemas, self._with_numbers)

    def frames(self, types: pl.Schema) -> Iterator[pl.DataFrame]:
        """Read the batches back with those types."""
        text_columns = {name for name, dtype in types.items() if dtype == pl.String}
        return (conformed(frame, types) for frame in self._with_numbers(unless=text_columns))

    def _with_numbers(self, unless: Collection[str] = ()) -> Iterator[pl.DataFrame]:
        self.file.seek(0)
        for size, number_types in zip(self.sizes, self.number_types, strict=True):
            frame = pl.read_ipc(self.file.read(size))
            yield frame.cast({name: dtype for name, dtype in number_types.items() if name not in unless})


def _number_type(text: pl.Series) -> pl.DataType:
    """Return a type of number only if it holds what every cell says, and otherwise text."""
    if text.str.contains(_CODE).any():
        return pl.String()
    if _all_parse(text.head(1), pl.Int64()) and _all_parse(text, pl.Int64()):
        return pl.Int64()
    floats = text.cast(pl.Float64, strict=False)
    if floats.null_count() > text.null_count():
        return pl.String()
    sizes = floats.abs()
    if text.filter(sizes >= LARGEST_EXACT_INTEGER).str.contains(r"^-?[0-9]+$").any():  # a long id
        return pl.String()
    lengths = text.str.len_bytes()
    may_underflow = (sizes < _SMALLEST_FULL_FLOAT) & (lengths >= len("1e-308"))
    doubtful = (lengths > FLOAT_DIGITS) | may_underflow | floats.is_infinite()
    text, floats = text.filter(doubtful), floats.filter(doubtful)
    is_exact = text.str.contains(_FLOAT_IN_FULL).all() or same_numbers(text, floats)
    return pl.Float64() if is_exact else pl.String()


def _all_parse(text: pl.Series, dtype: pl.DataType) -> bool:
    return text.cast(dtype, strict=False).null_count() == text.null_count()
