"""The types of Arrow and Polars that cannot be scored or written as they are, as plain ones with the same values."""

import json
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from offbeat.errors import OffbeatError
from offbeat.io.stacking import as_list, as_text, items_of

MOST_DECIMAL_DIGITS = 38  # in Polars
FIRST_DAY, END_DAY = -719_162, 2_932_897  # 1 January of the years 1 and 10000, from 1970

_ODD_OFFSET = re.compile(r"([-+])(\d\d):?(?!00)(\d\d)")  # Polars has zones only for offsets of whole hours
_TICKS_A_DAY = {"D": 1, "ms": 86_400_000, "us": 86_400_000_000}
_PERIOD_UNITS = {"A": "Y", "H": "h", "T": "m", "min": "m", "S": "s", "L": "ms", "U": "us", "N": "ns"}  # in NumPy
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")


def readable_type(dtype: Any) -> Any:
    """An Arrow type that Polars takes, and that holds the values of `dtype`."""
    import pyarrow as pa

    def member(field: Any) -> Any:
        return field.with_type(readable_type(field.type))

    if pa.types.is_decimal256(dtype):
        return pa.decimal128(dtype.precision, dtype.scale) if dtype.precision <= MOST_DECIMAL_DIGITS else pa.string()
    if _odd_offset(dtype):
        return pa.timestamp(dtype.unit, "UTC")
    if pa.types.is_struct(dtype):
        return pa.struct(map(member, dtype))
    if pa.types.is_map(dtype):
        return pa.map_(member(dtype.key_field), member(dtype.item_field), dtype.keys_sorted)
    if pa.types.is_list(dtype):
        return pa.list_(member(dtype.value_field))
    if pa.types.is_fixed_size_list(dtype):
        return pa.list_(member(dtype.value_field), dtype.list_size)
    if hasattr(dtype, "value_field"):  # a large list, or a view of lists
        return pa.large_list(member(dtype.value_field))
    return dtype


def _odd_offset(dtype: Any) -> re.Match[str] | None:
    return _ODD_OFFSET.fullmatch(getattr(dtype, "tz", None) or "")


def from_arrow(data: Any) -> pl.DataFrame:
    """A frame from an Arrow table, batch or stream. Wide decimals, and times with an offset like +05:30, are text."""
    import pyarrow as pa

    dtypes = data.schema.types if isinstance(data, pa.Table | pa.RecordBatch) else []
    if all(readable_type(dtype) == dtype for dtype in dtypes):
        return pl.DataFrame(data)
    frame = pl.DataFrame(pa.table(list(map(_readable, data.columns)), data.schema.names))
    offsets = map(_odd_offset, dtypes)
    pairs = zip(frame, offsets, strict=True)
    return pl.DataFrame({one.name: _at_offset(one, offset) if offset else one for one, offset in pairs})


def _readable(column: Any) -> Any:
    import pyarrow as pa

    dtype = readable_type(column.type)
    if pa.types.is_list_view(column.type) or pa.types.is_large_list_view(column.type):  # which `cast` garbles
        column = pa.array(column.to_pylist(), pa.large_list(column.type.value_field))
    return column.cast(dtype)


def _at_offset(instants: pl.Series, offset: re.Match[str]) -> pl.Series:
    sign, hours, minutes = offset.groups()
    local = instants.dt.offset_by(f"{sign.strip('+')}{hours}h{minutes}m")
    return local.dt.to_string(f"%Y-%m-%dT%H:%M:%S%.f{sign}{hours}:{minutes}")


def with_plain_types(frame: pl.DataFrame) -> pl.DataFrame:
    """The frame without extension types, and with text for dates outside the years 1 to 9999, at any depth."""
    dtypes = frame.dtypes
    suspects = [frame.to_series(j) for j, dtype in enumerate(dtypes) if _may_change(dtype)]
    changed = [plain for column in suspects if (plain := _plain(column)) is not column]
    return frame.with_columns(changed) if changed else frame


def _may_change(dtype: Any) -> bool:
    return bool(dtype.is_nested()) or isinstance(dtype, pl.BaseExtension | pl.Date | pl.Datetime)


def _plain(column: pl.Series) -> pl.Series:
    """The very same object if nothing needs to change."""
    dtype = column.dtype
    if isinstance(dtype, pl.BaseExtension):
        return _from_extension(column, dtype)
    if isinstance(dtype, pl.Date | pl.Datetime):
        return _within_calendar(column)
    if isinstance(dtype, pl.Struct):
        members = column.struct.unnest()
        plain = with_plain_types(members)
        if plain is members:
            return column
        return pl.select(pl.when(column.is_not_null()).then(plain.to_struct())).to_series().alias(column.name)
    if not _may_change(dtype):
        return column
    items = items_of(column)
    plain_items = _plain(items)
    if plain_items is items:
        return column
    lengths = as_list(column).list.len()
    starts = lengths.cum_sum() - lengths
    places = pl.int_ranges(starts, starts + lengths, eager=True)
    gathered = pl.element().map_batches(plain_items.gather, plain_items.dtype, is_elementwise=True)
    return places.list.eval(gathered).alias(column.name)


def _within_calendar(column: pl.Series) -> pl.Series:
    """Spell out a column with a date that Polars or Python fails on, such as the "infinity" of databases."""
    unit = getattr(column.dtype, "time_unit", "D")
    if unit not in _TICKS_A_DAY:
        return column
    ticks = column.to_physical()
    first, end = FIRST_DAY * _TICKS_A_DAY[unit], END_DAY * _TICKS_A_DAY[unit]
    is_outside = (ticks < first) | (ticks >= end)
    if not is_outside.any():
        return column
    places = is_outside.arg_true()
    far = ticks.gather(places).to_numpy()
    largest = np.iinfo(far.dtype).max
    spelt = np.select(
        [far >= largest, far <= -largest], ["infinity", "-infinity"], far.astype(f"M8[{unit}]").astype(str)
    )
    return column.clone().scatter(places, None).cast(pl.String).scatter(places, pl.Series(spelt))


def _from_extension(column: pl.Series, dtype: Any) -> pl.Series:
    stored = column.ext.storage()
    spell = _SPELLINGS.get(dtype.ext_name())
    if spell is None:
        return _plain(stored)
    try:
        return spell(stored, json.loads(dtype.ext_metadata() or "{}")).alias(column.name)
    except (ValueError, TypeError, LookupError, pl.exceptions.PolarsError) as error:
        raise OffbeatError(f'The column "{column.name}" is not a valid {dtype.ext_name()}: {error}') from error


def _periods(ordinals: pl.Series, about: Any) -> pl.Series:
    """Labels as pandas prints them, which need not be installed. It counts periods from 1970."""
    code, _, anchor = str(about["freq"]).lstrip("0123456789").partition("-")
    if code == "Q":
        return (ordinals // 4 + 1970).cast(pl.String) + "Q" + (ordinals % 4 + 1).cast(pl.String)
    counts = ordinals.fill_null(0).to_numpy()
    if code == "W":
        last_days = (7 * counts - 4 + _WEEKDAYS.index(anchor)).astype("M8[D]")
        labels = pl.Series((last_days - 6).astype(str)) + "/" + pl.Series(last_days.astype(str))
    elif code == "B":
        labels = pl.Series(np.busday_offset(np.zeros(1, "M8[D]"), counts).astype(str))
    else:
        unit = _PERIOD_UNITS.get(code, code)
        starts = counts.astype(f"M8[{unit}]")
        printed = starts.astype("M8[m]") if unit == "h" else starts
        labels = pl.Series(printed.astype(str)).str.replace("T", " ")
    return labels.scatter(ordinals.is_null().arg_true(), None)


def _intervals(ends: pl.Series, about: Any) -> pl.Series:
    opening = "[" if about["closed"] in ("left", "both") else "("
    closing = "]" if about["closed"] in ("right", "both") else ")"
    left, right = (as_text(_plain(end)) for end in ends.struct.unnest())
    return opening + left + ", " + right + closing


_SPELLINGS: dict[str, Callable[[pl.Series, Any], pl.Series]] = {
    "pandas.period": _periods,
    "pandas.interval": _intervals,
    "arrow.bool8": lambda numbers, _: numbers != 0,
}
