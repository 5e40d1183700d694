"""A table's rows in order of time, machine by machine, after what is remembered of earlier ones."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from offbeat.arrays import Floats, Ints
from offbeat.errors import OffbeatError
from offbeat.storage import stored


class LateRowError(OffbeatError):
    """A row is earlier than one that a stream has already scored."""


@stored("tail")
@dataclass
class Tail:
    """The end of one machine's series."""

    time: float
    sensors: Floats  # (steps, sensors), with empty cells filled, on the common scale
    frame: Floats  # see `Timeline.frames`


@dataclass(frozen=True)
class Timeline:
    """A stretch is a run of one machine's rows with no gap. Arrays have an entry for each row, as given."""

    times: Floats  # not finite where unreadable
    local: Floats
    groups: Ints
    names: list[str]  # of the groups
    frames: Floats  # (groups, 2, sensors): a reading is frame[0] + frame[1] x its value on the common scale
    order: Ints  # the rows with a time, by group and time
    stretches: Ints  # numbered along `order`; -1 for a row without a time
    series: Floats  # (sensors, steps): the rows along `order`, with remembered ones before them
    places: Ints  # in `series`
    since: Floats  # the time since the step before, within its stretch
    runs: Ints  # how many steps its stretch has up to each row
    tails: dict[str, Tail]  # of the groups that have rows here

    @classmethod
    def of(
        cls, times: Floats, local: Floats, machines: pl.Series, sensors: Floats, *, gap: float, memory: int,
        before: Mapping[str, Tail], known: Floats,
    ) -> "Timeline":  # fmt: skip
        """A step longer than `gap` starts a new stretch. Rows with equal times keep their order.

        A machine that is not in `before` gets the one of the `known` frames that best suits its first row.
        """
        names = machines.unique(maintain_order=True).to_list()
        groups = machines.cast(pl.Enum(names)).to_physical().cast(pl.Int64).to_numpy()
        timed = np.flatnonzero(np.isfinite(times))
        order = timed[np.lexsort((times[timed], groups[timed]))]
        fresh = (np.diff(times[order], prepend=-np.inf) > gap) | (np.diff(groups[order], prepend=-1) != 0)
        stretches, places, runs = (
            np.full(len(times), -1),
            np.zeros(len(times), np.int64),
            np.zeros(len(times), np.int64),
        )
        stretches[order] = np.cumsum(fresh) - 1

        frames = np.empty((len(names), 2, sensors.shape[1]))
        firsts = dict(zip(*np.unique(groups[order], return_index=True), strict=True))
        for group, name in enumerate(names):
            if name in before:
                frames[group] = before[name].frame
            else:
                first = sensors[order[firsts[group]]] if group in firsts else known[0, 0]
                offsets = np.nan_to_num(np.abs(first - known[:, 0]) / known[:, 1], posinf=0)
                frames[group] = known[offsets.sum(axis=1).argmin()]
        sensors = (sensors - frames[groups, 0]) / frames[groups, 1] if len(known) > 1 else sensors
        since = np.zeros(len(times))
        parts, starts, tails, used = [np.full((1, sensors.shape[1]), np.nan)], np.flatnonzero(fresh), {}, 1
        for rows in np.split(order, starts[1:]) if len(order) else []:
            name = names[groups[rows[0]]]
            tail = None if name in tails else before.get(name)
            earlier = tail.sensors if tail and 0 <= times[rows[0]] - tail.time <= gap else sensors[:0]
            parts.append(part := _filled(np.concatenate([earlier, sensors[rows]])))
            runs[rows] = len(earlier) + 1 + np.arange(len(rows))
            since[rows] = np.diff(times[rows], prepend=tail.time if tail and len(earlier) else times[rows[0]])
            places[rows], used = used - 1 + runs[rows], used + len(part)
            tails[name] = Tail(float(times[rows[-1]]), part[-memory:].copy(), frames[groups[rows[0]]])
        series = np.ascontiguousarray(np.concatenate(parts).T)
        return cls(times, local, groups, names, frames, order, stretches, series, places, since, runs, tails)

    def steps(self) -> Floats:
        """The time from each row to its machine's next, along `order`."""
        return np.asarray(np.diff(self.times[self.order])[np.diff(self.groups[self.order]) == 0])


def _filled(sensors: Floats) -> Floats:
    """An empty or unreadable cell repeats the last reading; before any, it is NaN."""
    if (known := np.isfinite(sensors)).all():
        return sensors
    latest = np.maximum.accumulate(np.where(known, np.arange(len(sensors))[:, None], 0), axis=0)
    return np.take_along_axis(np.where(known, sensors, np.nan), latest, axis=0)
