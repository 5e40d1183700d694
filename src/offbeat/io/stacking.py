"""Frames whose columns and types differ, as one frame in which no value has changed."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, cast

import polars as pl

#: A column's name, then the members' names that lead to a value inside it. None stands for a list's items.
Place = tuple[str | None, ...]
#: A type that was found to change a value at that place.
Misfit = tuple[Place, pl.DataType]

LARGEST_EXACT_INTEGER = 2**53  # above it, not every whole number is a float
NO_RECORD = ""  # in a column of records, the member that holds a cell which is not one

_TIME_UNITS: tuple[Any, ...] = ("ns", "us", "ms")  # from the finest, which has the shortest range
_WIDE_INTEGERS = (pl.Int64(), pl.UInt64())


def stacked(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """Put the frames one below the other. A column that one lacks is empty there.

    A column whose type differs between them takes a type that holds all its values exactly, or else becomes text.

    >>> stacked([pl.DataFrame({"n": [1]}), pl.DataFrame({"n": [2.5]})])["n"].to_list()
    [1.0, 2.5]
    >>> stacked([pl.DataFrame({"n": [2**60 + 1]}), pl.DataFrame({"n": [2.5]})])["n"].to_list()
    ['1152921504606846977', '2.5']
    """
    schemas = [frame.schema for frame in frames]
    if all(schema == schemas[0] for schema in schemas):
        return pl.concat(frames)
    filled_schemas = [filled_types(frame) for frame in frames]
    types = exact_types(schemas, filled_schemas, lambda: frames)
    return pl.concat([conformed(frame, types) for frame in frames])


def filled_types(frame: pl.DataFrame) -> pl.Schema:
    """Return the types of the columns that hold a value. The type of an empty column is an accident."""
    return pl.Schema({column.name: column.dtype for column in frame if column.null_count() < len(column)})


def common_types(schemas: Iterable[pl.Schema], misfits: Collection[Misfit] = ()) -> pl.Schema:
    """Return for each column the first choice of a type for all the schemas, leaving out the `misfits`.

    Only the values can tell whether that type is exact: `exact_types` checks them.
    """
    types_by_name = _by_name(schema.items() for schema in schemas)
    return pl.Schema({name: _common_type(dtypes, (name,), misfits) for name, dtypes in types_by_name.items()})


def exact_types(
    schemas: Sequence[pl.Schema], filled_schemas: Sequence[pl.Schema], frames: Callable[[], Iterable[pl.DataFrame]]
) -> pl.Schema:
    """Return for each column a type that holds its values in all the frames exactly.

    `filled_schemas` are the frames' `filled_types`. `frames` goes through them anew, and is called once for each
    choice of types that is tried.
    """
    misfits: set[Misfit] = set()
    while True:
        types = pl.Schema(common_types(schemas) | common_types(filled_schemas, misfits))
        found = {misfit for frame in frames() for column in frame for misfit in _misfits(column, types[column.name])}
        if found <= misfits:
            return types
        misfits |= found


def conformed(frame: pl.DataFrame, types: pl.Schema) -> pl.DataFrame:
    """Return the frame with just the columns of `types`, in that order and of those types."""
    if frame.schema == types:
        return frame
    empty = pl.repeat(None, frame.height, eager=True)
    return pl.DataFrame(
        {name: converted(frame.get_column(name, default=empty), dtype) for name, dtype in types.items()}
    )


def as_text(column: pl.Series) -> pl.Series:
    """Spell out a column of any type: records and lists as JSON, bytes in hexadecimal, durations as in ISO 8601."""
    if column.dtype.is_nested():
        plain_type = with_text_for(_is_awkward_in_python, column.dtype)
        values = converted(column, plain_type).to_list()
        cells = [None if value is None else json.dumps(value, default=str, ensure_ascii=False) for value in values]
        return pl.Series(column.name, cells, pl.String)
    if column.dtype == pl.Duration:
        return column.dt.to_string()
    if column.dtype == pl.Time:
        return column.dt.to_string("%H:%M:%S%.f")
    if column.dtype == pl.Binary:
        return column.bin.encode("hex")
    return column.cast(pl.String)


def same_numbers(text: pl.Series, floats: pl.Series) -> bool:
    """Whether the floats that were parsed from `text` print as the very numbers that it spells."""
    printed = floats.cast(pl.String)
    differs = printed != text
    return bool((_significant_digits(printed.filter(differs)) == _significant_digits(text.filter(differs))).all())


def _significant_digits(numbers: pl.Series) -> pl.Series:
    return numbers.str.replace_all(r"[eE].*|\D", "").str.strip_chars("0")


def with_text_for(lacking: Callable[[Any], bool], dtype: Any) -> pl.DataType:
    """Return `dtype` with text in place of each type that a format is `lacking`, at any depth."""
    if lacking(dtype):
        return pl.String()
    if isinstance(dtype, pl.Struct):
        return pl.Struct({member.name: with_text_for(lacking, member.dtype) for member in dtype.fields})
    if isinstance(dtype, pl.Array):
        return pl.Array(with_text_for(lacking, dtype.inner), dtype.size)
    if isinstance(dtype, pl.List):
        return pl.List(with_text_for(lacking, dtype.inner))
    return cast(pl.DataType, dtype)


def has_infinity(column: pl.Series) -> bool:
    """Whether the column holds an infinite float, at any depth."""
    if column.dtype == pl.Struct:
        return any(map(has_infinity, _members(column)))
    if column.dtype in (pl.List, pl.Array):
        return has_infinity(items_of(column))
    return column.dtype.is_float() and column.is_infinite().any()


def _is_awkward_in_python(dtype: Any) -> bool:
    """Python's objects drop nanoseconds, and print bytes as code."""
    return dtype in (pl.Time, pl.Binary) or getattr(dtype, "time_unit", None) == "ns"


def _by_name(records: Iterable[Iterable[tuple[str, Any]]]) -> dict[str, list[pl.DataType]]:
    """Collect the distinct types that each name has, in order of appearance."""
    types_by_name: dict[str, list[pl.DataType]] = {}
    for record in records:
        for name, dtype in record:
            known = types_by_name.setdefault(name, [])
            if dtype not in known:
                known.append(dtype)
    return types_by_name


def _common_type(dtypes: Sequence[Any], place: Place, misfits: Collection[Misfit]) -> pl.DataType:
    dtypes = [dtype for dtype in dtypes if dtype != pl.Null]
    if not dtypes:
        return pl.Null()
    if any(isinstance(dtype, pl.Struct) for dtype in dtypes):
        records = [dtype.to_schema() if isinstance(dtype, pl.Struct) else {NO_RECORD: dtype} for dtype in dtypes]
        members = _by_name(record.items() for record in records)
        return pl.Struct({name: _common_type(own, (*place, name), misfits) for name, own in members.items()})
    if all(isinstance(dtype, pl.List | pl.Array) for dtype in dtypes):
        item = _common_type([dtype.inner for dtype in dtypes], (*place, None), misfits)
        sizes = {dtype.size if isinstance(dtype, pl.Array) else None for dtype in dtypes}
        size = sizes.pop() if len(sizes) == 1 else None
        return pl.List(item) if size is None else pl.Array(item, size)
    return next((choice for choice in _choices(dtypes) if (place, choice) not in misfits), pl.String())


def _choices(dtypes: Sequence[Any]) -> list[pl.DataType]:
    """List the types other than text that may hold values of all of `dtypes`, the most natural first."""
    if all(dtype == dtypes[0] for dtype in dtypes):
        return [dtypes[0]]
    if all(dtype.is_numeric() for dtype in dtypes):
        return _number_choices(dtypes)
    units = [unit for unit in _TIME_UNITS if any(getattr(dtype, "time_unit", None) == unit for dtype in dtypes)]
    if all(dtype == pl.Duration for dtype in dtypes):
        return [pl.Duration(unit) for unit in units]
    zones = {getattr(dtype, "time_zone", None) for dtype in dtypes}
    if all(dtype in (pl.Date, pl.Datetime) for dtype in dtypes) and len(zones) == 1:
        zone = zones.pop()
        return [pl.Datetime(unit, zone) for unit in units]
    return []


def _number_choices(dtypes: Sequence[Any]) -> list[pl.DataType]:
    if any(dtype.is_float() for dtype in dtypes):
        return [pl.Float64(), *_WIDE_INTEGERS]
    if scales := [dtype.scale for dtype in dtypes if dtype.is_decimal()]:
        return [pl.Decimal(38, max(scales))]
    return [*_WIDE_INTEGERS]


def _members(column: pl.Series) -> list[pl.Series]:
    """Split a column of records; any other column is the one member `NO_RECORD`."""
    return column.struct.unnest().get_columns() if column.dtype == pl.Struct else [column.alias(NO_RECORD)]


def as_list(column: pl.Series) -> pl.Series:
    """Turn a column of lists, arrays or maps into one of lists."""
    if column.dtype == pl.Map:
        return column.map.entries()
    return column.arr.to_list() if column.dtype == pl.Array else column


def items_of(column: pl.Series) -> pl.Series:
    """Return the items of all the column's lists, arrays or maps."""
    return as_list(column).explode(empty_as_null=False, keep_nulls=False)


def _misfits(column: pl.Series, dtype: Any, above: Place = ()) -> Iterator[Misfit]:
    """Find the places in the column where a conversion to `dtype` would change a value."""
    if column.dtype == dtype or dtype == pl.String or column.null_count() == len(column):
        return
    place = above or (column.name,)
    if isinstance(dtype, pl.Struct):
        member_types = dtype.to_schema()
        for member in _members(column):
            yield from _misfits(member, member_types[member.name], (*place, member.name))
    elif isinstance(dtype, pl.List | pl.Array):
        yield from _misfits(items_of(column), dtype.inner, (*place, None))
    elif not holds(column, dtype):
        yield place, dtype


def holds(column: pl.Series, dtype: pl.DataType) -> bool:
    """Whether a type that is not nested holds all the column's values exactly."""
    values = column.drop_nulls()
    if values.is_empty():
        return True
    if dtype.is_float() and values.dtype.is_integer():
        extremes: Any = values.min(), values.max()
        return all(abs(extreme) <= LARGEST_EXACT_INTEGER for extreme in extremes)
    if dtype.is_float() and values.dtype.is_decimal():
        return same_numbers(as_text(values), converted(values, dtype))
    there_and_back = values.cast(dtype, strict=False).cast(values.dtype, strict=False)
    return there_and_back.equals(values)


def converted(column: pl.Series, dtype: Any) -> pl.Series:
    """Convert a column to a type that `holds` its values, or to one with text or more members in places."""
    if column.dtype == dtype:
        return column
    if column.null_count() == len(column):
        return pl.Series(column.name, dtype=dtype).extend_constant(None, len(column))
    if dtype == pl.String:
        return as_text(column)
    if isinstance(dtype, pl.Struct):
        own = pl.DataFrame({member.name: member for member in _members(column)}, height=len(column))
        members = conformed(own, pl.Schema(dtype.to_schema()))
        return pl.select(pl.when(column.is_not_null()).then(members.to_struct())).to_series().alias(column.name)
    if isinstance(dtype, pl.List | pl.Array):
        items = pl.element().map_batches(lambda own: converted(own, dtype.inner), dtype.inner, is_elementwise=True)
        return as_list(column).list.eval(items).cast(dtype)
    if dtype.is_float() and column.dtype.is_decimal():  # by way of text, which gives the nearest float
        return as_text(column).cast(dtype)
    return column.cast(dtype)
