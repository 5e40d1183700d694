"""Data, read and typed for fitting."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from offbeat import holdout
from offbeat.arrays import Floats, Ints
from offbeat.context import Context, Progress, silent
from offbeat.dependence import Dependence
from offbeat.detectors import Detector, create, named
from offbeat.encoders.base import Cells
from offbeat.encoders.classifiers import is_classifier
from offbeat.encoders.columns import UnscoredColumn
from offbeat.encoders.groups import group_codes
from offbeat.encoders.outputs import OutputSchema
from offbeat.encoders.pictures import PictureSchema
from offbeat.encoders.series import SeriesSchema
from offbeat.errors import OffbeatError, listing
from offbeat.io.display import shortened
from offbeat.io.table import Table
from offbeat.kinds import KINDS, AnySchema
from offbeat.labels import Classes, Label, Labels
from offbeat.ordering import find_dependence
from offbeat.scorer import Material

#: The name of one column, of several, or of none.
Names = str | Collection[str] | None

MOST_MISFIT_COLUMNS = 5  # that a notice gives a count and an example for
LONGEST_EXAMPLE = 40  # characters
LEAST_ROWS = 5


@dataclass(frozen=True)
class Training:
    """Read once; any number of fits can share it."""

    table: Table  # of the normal rows
    schema: AnySchema
    cells: Cells
    values: Floats  # of the rows to fit on
    rows: Ints  # where those are in `table`
    groups: Ints | None
    classes: Classes | None  # of the rows of `table`
    notices: list[str]

    @classmethod
    def read(
        cls,
        table: Table,
        *,
        ignore: Names,
        types: Mapping[str, str] | None,
        label: Label = None,
        normal: object = None,
        group: Names = None,
        time: str | bool | None = None,
        classes: Label = None,
        detector: object = None,
        progress: Progress = silent,
    ) -> "Training":
        """The keywords are those of `offbeat.fit`; `detector` only counts if it is a classifier, or takes outputs."""
        ignored, group_columns = column_names(ignore), column_names(group)
        kept, notices = np.ones(table.frame.height, bool), list(table.notices)
        if label is not None:
            labels = Labels.read(table, label, normal)
            kept = ~labels.anomalous
            ignored += [labels.column] if labels.column else []
            if labels.anomalous.any():
                notices.append(f"Left out {labels.anomalous.sum():,} training {table.noun}(s) labelled as anomalies.")
        elif normal is not None and normal != ():
            raise OffbeatError("--normal names a value of the label column, so it needs --label.")
        known = None if classes is None else Classes.read(table, classes, kept)
        ignored += [known.column] if known and known.column else []
        table, count = table if kept.all() else table.only(kept), int(kept.sum())
        _check_count(count, table)
        groups = None
        if group_columns and not time:
            groups = group_codes(table, group_columns)
            ignored += group_columns
        wanted = {str(name): kind for name, kind in (types or {}).items()}
        kind = "series" if time else kind_of(table, detector)
        own: dict[str, object] = {"time": time, "groups": group_columns} if time else {}
        if kind == "outputs" and is_classifier(detector):
            own = {"classifier": detector}
        schema, cells = KINDS[kind].schema(table, ignored, wanted, progress, **own)
        rows = np.arange(count)
        whole = cls(table, schema, cells, cells.values[:], rows, groups, known, notices)
        notices += cells.notices
        if "classifier" in own:
            notices.append(
                f"The false-alarm rate holds only if the classifier was not trained on these {table.noun}s, "
                "of which it would be too sure."
            )
        if cells.problems:
            notices.append(f"Learnt nothing from {cells.unreadable()}.")
            _check_count(count - len(cells.problems), table, f" It has {cells.unreadable()}.")
            whole = whole.only(np.delete(whole.rows, list(cells.problems)))
        notices += _column_notices(whole)
        if isinstance(schema, SeriesSchema):
            return replace(whole, values=cells.values[rows := schema.settled(cells)], rows=rows)
        return whole

    def __post_init__(self) -> None:
        if self.groups is not None and not np.ptp(self.groups):
            raise OffbeatError("--group needs at least two groups, so that one can be held out.")

    @cached_property
    def keys(self) -> Floats:
        """Rows that are equal where `values` are; for pictures they take a pass over all pixels."""
        return self.schema.keys(self.cells, self.rows)

    @cached_property
    def dependence(self) -> Dependence | None:
        """How each item depends on those before it. None if it does not, or in a series, which is split by time."""
        if isinstance(self.schema, SeriesSchema):
            return None
        classes = self.classes.codes[self.rows] if self.classes else np.zeros_like(self.rows)
        return find_dependence(self.schema, self.table, self.rows, self.values, classes, self.groups)

    @property
    def photographs(self) -> bool:
        """Whether the items are pictures with much more detail than detectors of whole pictures take in."""
        schema = self.schema
        return (
            isinstance(schema, PictureSchema)
            and schema.full_height * schema.full_width > 100 * 100
            and schema.channels in (1, 3)
        )

    def choose(self, detector: object, settings: Mapping[str, Any] | None = None) -> Detector:
        """The unfitted detector that a user's choice stands for on this data."""
        if is_classifier(detector):
            detector = "logits"
        elif isinstance(detector, str) and detector == "auto":
            if self.classes:
                detector = "confidence" if self.schema.kind == "pictures" else "class-auto"
            elif self.photographs:
                detector = "patches"
        template = create(detector, settings, self.schema.kind)
        if template.needs_classes and not self.classes:
            raise OffbeatError(
                f'The detector "{template.name}" learns the classes of the normal {self.table.noun}s. Name their '
                f"column with --classes{' (for sub-folders, --classes folder)' * (self.table.pictures is not None)}."
            )
        return template

    def class_names(self, detector: Detector) -> list[Any]:
        """What a fit of that detector can predict; nothing unless it is a classifier."""
        if isinstance(self.schema, OutputSchema):
            return self.schema.labels
        return self.classes.names if self.classes and detector.needs_classes else []

    def material(self, template: Detector, context: Context) -> Material:
        """The rows, ready for fits of that detector."""
        classes = self.classes.codes[self.rows] if self.classes else None
        inputs, encoder = self.schema.inputs(self.cells, template), partial(self.schema.encoder, template)
        return Material.of(
            inputs,
            self.rows,
            encoder,
            template,
            replace(context, classes=classes),
            learns=self.schema.kind != "pictures",
        )

    def plan(self, context: Context, *, cross_fit: bool, every_row: bool) -> tuple[holdout.Plan, str]:
        """Which rows to hold out, and what to call that."""
        method = "cross-fitting" if cross_fit else "split"
        if isinstance(self.schema, SeriesSchema):
            groups = self.cells.line.groups[self.rows]
            return holdout.by_time(groups, self.schema.lengths[-1], cross_fit=cross_fit), f"{method} by time"
        plan = holdout.plan(
            self.keys, self.groups, self.dependence, context.random(), cross_fit=cross_fit, every_row=every_row
        )
        whole = ["group"] * (self.groups is not None) + ["block"] * (self.dependence is not None)
        return plan, f"{method} by {' and '.join(whole)}" if whole else method

    def only(self, rows: Ints) -> "Training":
        """With just these `rows` to fit on."""
        groups = None if self.groups is None else self.groups[rows]
        return replace(self, values=self.values[rows], rows=self.rows[rows], groups=groups)

    def name_rows(self, rows: Ints, most: int = 8) -> str:
        """Some of `rows` as the input names or counts them."""
        names = [self.table.name(row) for row in self.rows[rows[:most]].tolist()]
        return f"{self.table.noun}{'s' * (len(rows) > 1)} {', '.join(names)}{', ...' * (len(rows) > most)}"


def column_names(given: Names) -> list[str]:
    """Return an option that takes one column's name, several or none as a list without repeats."""
    if given is None:
        return []
    names = [given] if isinstance(given, str | int) else given
    return list(dict.fromkeys(map(str, names)))


def kind_of(table: Table, detector: object) -> str:
    """The kind of model that a user's choice of detector makes of `table`."""
    return "outputs" if is_classifier(detector) or getattr(named(detector), "takes", ()) == ("outputs",) else table.kind


def _check_count(count: int, table: Table, cause: str = "") -> None:
    if count < LEAST_ROWS:
        raise OffbeatError(
            f"{table.source} has only {count} {table.noun}(s) to fit on. That needs at least {LEAST_ROWS}, "
            f"and 99 to promise a false-alarm rate of 1%.{cause}"
        )


def _column_notices(training: Training) -> list[str]:
    schema = training.schema
    notices = [
        f'"{column.name}" is carried to the output but not scored: {column.why}. --type overrides this.'
        for column in schema.columns
        if isinstance(column, UnscoredColumn) and column.why not in ("ignored", "an id", "the time", "the group")
    ]
    if schema.kind in ("pictures", "outputs"):
        return notices
    misfits = np.isinf(training.values)
    fields = {schema.fields[j].column: j for j in np.flatnonzero(misfits.any(axis=0))}
    counts = []
    for name, j in list(fields.items())[:MOST_MISFIT_COLUMNS]:
        rows = training.rows[misfits[:, j]]
        example = shortened(training.cells.written[name][int(rows[0])], LONGEST_EXAMPLE)
        counts.append(f"{len(rows):,} in {listing([name])}, such as {listing([example])}")
    if len(fields) > len(counts):
        counts.append(f"more in {len(fields) - len(counts):,} other column(s)")
    if counts:
        notices.append(
            f"Some cells do not fit their column's type, and nothing was learnt from them: {'; '.join(counts)}."
        )
    return notices
