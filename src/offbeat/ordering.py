"""Training data of each kind, laid out for the test of serial dependence."""

import numpy as np
import polars as pl

from offbeat import dependence
from offbeat.arrays import Floats, Ints
from offbeat.dependence import Dependence
from offbeat.encoders import dates, running
from offbeat.encoders.columns import UnscoredColumn
from offbeat.encoders.groups import group_codes
from offbeat.encoders.pictures import PictureSchema
from offbeat.io.table import Table
from offbeat.kernels.resample import resized
from offbeat.kinds import AnySchema
from offbeat.strata import LEAST_STRATUM

THUMBNAIL = 8  # the side at which successive pictures are compared: coarse, so that a slight shift changes little


def find_dependence(
    schema: AnySchema, table: Table, rows: Ints, values: Floats, classes: Ints, groups: Ints | None
) -> Dependence | None:
    """Return how each item depends on those before it, or None if it does not.

    Args:
        schema: Of a table, of pictures or of a classifier's outputs.
        table: The training data.
        rows: The positions in `table` of the items to fit on, which have the `values`, `classes` and `groups`.
        groups: Each item's group, if groups are held out whole. Only dependence between groups then counts.
    """
    if groups is None:
        return _among(schema, table, rows, values, classes)
    firsts = np.flatnonzero(np.diff(groups, prepend=-1))  # of each run of one group
    found = _among(schema, table, rows[firsts], values[firsts], classes[firsts])
    return found and dependence.for_all_rows(found, firsts, len(rows))


def _among(schema: AnySchema, table: Table, rows: Ints, values: Floats, classes: Ints) -> Dependence | None:
    if isinstance(schema, PictureSchema):
        thumbnails = resized(schema.pictures(values), THUMBNAIL, THUMBNAIL).reshape(len(values), -1)
        folders = group_codes(table, ["folder"])[rows] if "folder" in table.frame else np.zeros_like(rows)
        return dependence.in_pictures(thumbnails.astype(float), folders, classes)
    kinds = np.array([field.kind for field in schema.fields])
    kinds = np.broadcast_to(kinds, values.shape[1])  # a classifier's outputs are all one field
    unscored = [column.name for column in schema.columns if isinstance(column, UnscoredColumn)]
    carried = [_sort_codes(table.frame[name].gather(rows)) for name in unscored if name in table.frame]
    return dependence.in_table(
        values[:, kinds == "number"],
        values[:, kinds == "category"],
        [codes for codes in carried if codes is not None],
        classes,
    )


def _sort_codes(cells: pl.Series) -> Ints | None:
    """Number the values of a column that the rows may be sorted by, such as a shop; None if it is no such column.

    Dates and batches are none, as new data brings new ones.
    """
    if cells.dtype.is_nested() or cells.dtype.is_temporal() or cells.dtype in (pl.Binary, pl.Object, pl.Null):
        return None
    if running.names_batches(cells.name) or len(cells.rle()) > len(cells) / LEAST_STRATUM:
        return None
    text = cells.cast(pl.String).fill_null("")
    if cells.dtype == pl.String and np.isfinite(dates.read_timestamps(text.unique(), None, None)).mean() > 0.8:
        return None
    return text.rank("dense").cast(pl.Int64).to_numpy()
