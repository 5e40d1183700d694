"""A table read as a series: its columns, its clock, its machines, and the windows that suit it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
import polars as pl

from offbeat.arrays import Floats, Ints
from offbeat.context import Progress
from offbeat.encoders import rhythms
from offbeat.encoders.base import Cells, Needs, Values
from offbeat.encoders.clock import Clock
from offbeat.encoders.columns import WEEKDAYS, Column, Field, UnscoredColumn
from offbeat.encoders.dates import DAY
from offbeat.encoders.features import moments
from offbeat.encoders.groups import group_keys, missing_groups
from offbeat.encoders.numbers import UNREADABLE
from offbeat.encoders.schema import Schema
from offbeat.encoders.timeline import Tail, Timeline
from offbeat.encoders.windows import Recent, Windows
from offbeat.errors import OffbeatError, listing
from offbeat.io.table import Table
from offbeat.storage import stored
from offbeat.validation import require, require_finite, require_shapes

LEAST_STEPS = 20
MOST_CELLS = 12_000_000  # of the training windows; beyond that, only every so many rows' windows are used


@stored("schema.series")
@dataclass
class SeriesSchema:
    """The number columns are the sensors. `tails` are the training data's last rows, for new data that follows on."""

    kind: ClassVar[str] = "series"

    table: Schema
    clock: Clock
    groups: list[str]  # the columns that tell machines apart
    step: float  # the longest time between rows that is usual
    gap: float  # a longer time starts the windows afresh
    lengths: list[int]
    daily: bool
    weekly: bool
    trust: Floats  # in each sensor's level
    frames: Floats  # the machines' distinct ones; see `Timeline.frames`
    tails: dict[str, Tail]

    @classmethod
    def learn(
        cls, table: Table, ignore: Collection[str], types: Mapping[str, str], progress: Progress, time: str | bool,
        groups: list[str],
    ) -> tuple["SeriesSchema", Cells]:  # fmt: skip
        """Type the columns, and find the usual step, the windows and the cycles."""
        if table.pictures is not None:
            raise OffbeatError(f"--time needs a table, and {table.source} holds pictures.")
        clock = Clock.learn(table, time)
        groups = list(dict.fromkeys(map(table.column, groups)))
        roles = dict.fromkeys(groups, "the group")
        if clock.column in roles:
            raise OffbeatError(f'"{clock.column}" cannot be both the time and a group.')
        if clock.column is not None and clock.column in table.frame.columns:
            roles[clock.column] = "the time"
        inner, cells = Schema.learn(table, [*ignore, *roles], types, progress)
        inner = replace(
            inner, columns=[UnscoredColumn(c.name, roles[c.name]) if c.name in roles else c for c in inner.columns]
        )
        schema = cls(inner, clock, groups, np.inf, np.inf, [2], False, False, np.empty(0), np.empty(0), {})
        if not len(schema.sensors):
            raise OffbeatError(
                f"{table.source} has no column of numbers to follow over time. --type overrides a guess."
            )

        schema.frames = np.array([[np.zeros(len(schema.sensors)), np.ones(len(schema.sensors))]])
        steps = schema._in_time(cells, {}).line.steps()
        schema._check_repeats(table, steps)
        if (steps > 0).any():
            usual, long = np.quantile(steps[steps > 0], [0.5, 0.98])
            schema.step, schema.gap = 1.5 * float(long), float(max(rhythms.USUAL_WINDOW * usual, 2 * long))
        line = schema._in_time(cells, {}).line
        sizes = np.bincount(line.stretches[line.order], minlength=1)
        if sizes.max() < LEAST_STEPS:
            raise OffbeatError(
                f"{table.source} is too short for a series: its longest stretch without a gap has {sizes.max()} "
                f"row(s), and that needs {LEAST_STEPS}. Give more rows, or leave out --time."
            )
        schema._find_rhythms(line, int(np.median(np.repeat(sizes, sizes))), int(sizes.argmax()))
        cells = schema._in_time(cells, {})
        follows_on = clock.form in ("dates", "numbers")
        schema.tails |= {name: tail for name, tail in cells.line.tails.items() if follows_on}
        return schema, cells

    def _check_repeats(self, table: Table, steps: Floats) -> None:
        """Refuse several machines' rows mixed together."""
        if not len(steps) or (steps == 0).mean() < 0.3:
            return
        times = [column.name for column in self.columns if column.type in ("time", "timestamp")]
        candidates = [name for name in table.frame.columns if name not in (*self.groups, *times)]
        if missing := missing_groups(table, self.clock.cells(table), self.groups, candidates, LEAST_STEPS):
            options = " ".join(f'--group "{name}"' for name in (*self.groups, *missing))
            raise OffbeatError(
                f"In {table.source} each time comes once for each value of {listing(missing)}. "
                f"Keep those series apart with {options}."
            )

    def _find_rhythms(self, line: Timeline, usual_stretch: int, longest: int) -> None:
        x, groups = line.series[:, line.places[line.order]].T, line.groups[line.order]
        frames = rhythms.frames(x, groups, len(line.names))
        self.frames = np.unique(frames, axis=0)
        self.tails = {name: Tail(-np.inf, x[:0], frame) for name, frame in zip(line.names, frames, strict=True)}
        mean, deviation, _ = moments(x := (x - frames[groups, 0]) / frames[groups, 1])
        z = np.nan_to_num((x - mean) / deviation)
        repeat = rhythms.period(z[line.stretches[line.order] == longest])
        self.lengths = rhythms.window_lengths(usual_stretch, repeat)
        steady = (line.steps() > self.step).sum() * self.lengths[-1] < len(x) / 4
        self.gap = self.step if repeat and steady else self.gap  # across even a short gap, a wave would seem to jump
        if self.clock.form == "dates":
            self.daily, self.weekly, z = rhythms.cycles(z, line.local[line.order])
        self.trust = rhythms.trust(z[np.argsort(line.times[line.order], kind="stable")])

    def validate(self) -> None:
        """Check the windows' lengths, and that each array has an entry for each sensor."""
        sensors = len(self.sensors)
        require(sensors > 0 and self.step > 0 and self.gap > 0, "the sensors and their pace")
        require(self.lengths == sorted(set(self.lengths)) and 0 < len(self.lengths) <= 3, '"lengths"')
        require(1 < self.lengths[0] <= self.lengths[-1] < 2**16, '"lengths"')
        require((self.clock.column is None) == (self.clock.form == "rows"), '"clock"')
        require_shapes(self, trust=(sensors,), frames=(None, 2, sensors))
        require_finite(self, "frames")
        require((self.frames[:, 1] > 0).all(), '"frames"')
        for tail in self.tails.values():
            require_shapes(tail, frame=(2, sensors), sensors=(tail.sensors.size // sensors, sensors))
            require(np.isfinite(tail.frame).all() and (tail.frame[1] > 0).all(), '"tails"')

    @property
    def columns(self) -> list[Column]:
        """Of the training table."""
        return self.table.columns

    @property
    def fields(self) -> list[Field]:
        """What each column of `Cells.values` holds."""
        return self.table.fields

    @cached_property
    def names(self) -> list[str]:
        """Of the columns that new data must have."""
        return [*filter(None, [self.clock.column]), *self.groups, *self.table.names]

    @cached_property
    def sensors(self) -> Ints:
        """Positions among the fields."""
        return np.flatnonzero([field.kind == "number" for field in self.fields])

    @property
    def others(self) -> list[Field]:
        """The fields that have no windows: the table's own, and then the cycles."""
        name = self.clock.column or ""
        cycles = [Field(name, "time of day")] * self.daily + [Field(name, "weekday", WEEKDAYS)] * self.weekly
        return [*(field for field in self.fields if field.kind != "number"), *cycles]

    def describe(self) -> str:
        """What is scored, in words."""
        cycles = " and ".join(["daily"] * self.daily + ["weekly"] * self.weekly)
        windows = f"in windows of {', '.join(map(str, self.lengths))} rows"
        return f"steps of {len(self.sensors)} sensor(s), {windows}" + (f", with a {cycles} cycle" if cycles else "")

    def keys(self, cells: Cells, rows: Ints) -> Floats:
        """Rows that are equal where the readings and their times are."""
        return np.column_stack([cells.line.times[rows], cells.values[rows]])

    def settled(self, cells: Cells) -> Ints:
        """The rows to learn from, in order of time: those whose windows are full, thinned if they are very many."""
        line = cells.line
        rows = line.order[line.runs[line.order] >= self.lengths[-1]]
        begun = np.isfinite(line.series[:, line.places[rows] + 1 - self.lengths[-1]]).all(axis=0)
        rows = rows[begun] if begun.sum() >= LEAST_STEPS else rows  # some sensors may have started late
        most = max(MOST_CELLS // (len(self.sensors) * (2 + 4 * len(self.lengths))), 5000)
        return rows if len(rows) <= most else rows[np.sort(np.random.default_rng(0).permutation(len(rows))[:most])]

    def inputs(self, cells: Cells, detector: Needs) -> Values:
        """What the encoder takes."""
        day, clock = np.divmod(np.nan_to_num(cells.line.local, posinf=0), DAY)
        cycles = [clock] * self.daily + [(day + 3) % 7] * self.weekly
        others = np.column_stack([np.delete(cells.values[:], self.sensors, axis=1), *cycles])
        return Recent(cells.line, np.where(np.isinf(others), np.nan, others), self.lengths, detector.lags, self.step)

    def encoder(self, detector: Needs, inputs: Floats) -> Windows:
        """Fitted to those rows."""
        return Windows.fit(inputs, self.trust, self.others, lags=detector.lags)

    def read(self, table: Table, scored: Mapping[str, Tail] | None = None) -> Cells:
        """`scored` are the tails of the rows that a stream has had so far."""
        cells = self._in_time(self.table.read(table), scored or {})
        if len(steps := cells.line.steps()) >= LEAST_STEPS and np.median(steps) > self.gap:
            raise OffbeatError(
                f"The rows of {table.source} are {np.median(steps):g} apart in time, and those of training about "
                f"{self.step / 1.5:g}, so no window could fill. Fit on rows at the new pace."
            )
        return cells

    def _in_time(self, cells: Cells, scored: Mapping[str, Tail]) -> Cells:
        table, values = cells.table, cells.values[:]
        times, local = (np.array(one, float) for one in self.clock.read(table, cells.decimal))
        machines = group_keys(table, self.groups) if self.groups else pl.repeat("", len(times), eager=True)
        if self.clock.form in ("rows", "times"):
            times = _continued(times, machines, scored, self.clock.form)
        if self.clock.form == "rows" and not self.groups:  # rows that were left out leave a gap
            times += 1000 * np.r_[0, np.diff(table.positions) > 1].cumsum()
        before = {name: tail for name in machines.unique() if (tail := scored.get(name) or self.tails.get(name))}
        memory = max(self.lengths[-1], rhythms.USUAL_WINDOW)
        line = Timeline.of(
            times,
            local,
            machines,
            values[:, self.sensors],
            gap=self.gap,
            memory=memory,
            before=before,
            known=self.frames,
        )
        problems = dict.fromkeys(np.flatnonzero(line.stretches < 0).tolist(), "the time is empty or unreadable")
        values[list(problems), self.sensors[0]] = UNREADABLE
        return replace(cells, timeline=line, problems=problems, notices=self._oddities(table, line))

    def _oddities(self, table: Table, line: Timeline) -> list[str]:
        steps, notices = line.steps(), []
        if (np.diff(line.order)[np.diff(line.groups[line.order]) == 0] < 0).any():
            notices.append(f"The rows of {table.source} are not in order of time. They were read in that order.")
        if len(self.frames) > 1 and (new := [name for name in line.names if name not in self.tails]):
            notices.append(
                f"Training had no group {listing(new, 3)}; each is judged as the one that it starts most like."
            )
        if repeats := int((steps == 0).sum()):
            notices.append(f"{repeats:,} row(s) repeat the time of another; such rows were taken in the order given.")
        if gaps := int((steps > min(4 * self.step, self.gap)).sum()):
            afresh = int((steps > self.gap).sum())
            notices.append(
                f"The series has {gaps:,} gap(s) in time. After {afresh:,} of them the windows start afresh."
            )
        return notices


def _continued(times: Floats, machines: pl.Series, scored: Mapping[str, Tail], form: str) -> Floats:
    """Times that keep rising, from row numbers or from times of day, which pass midnight."""
    for name, rows in pl.DataFrame({"name": machines}).with_row_index().group_by("name").agg("index").iter_rows():
        rows = np.array(rows)[np.isfinite(times[rows])]
        last = [scored[name].time] if name in scored else []
        if form == "rows":
            times[rows] = sum(last) + 1 + np.arange(len(rows))
        else:
            clock = np.r_[np.mod(last, DAY), times[rows]]
            days = sum(last) // DAY + np.r_[0, np.diff(clock) < -3600].cumsum()  # not for a row that is a little late
            times[rows] = (clock + DAY * days)[len(last) :]
    return times
