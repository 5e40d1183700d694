"""Reasons for series: which sensors differ, in what way and over how long."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from offbeat.arrays import Details, Floats, Ints
from offbeat.breaches import Breach, Limits
from offbeat.context import Progress
from offbeat.encoders.base import Cells
from offbeat.encoders.series import SeriesSchema
from offbeat.encoders.windows import OTHERS, Windows
from offbeat.io.display import shortened
from offbeat.kernels.neighbours import Index
from offbeat.reasons import (
    MOST_NAMED,
    NAME_CHARACTERS,
    SCHEMA,
    Grounds,
    cell_words,
    in_words,
    short_name,
    show_expected,
)

MINOR = 0.3  # a sensor is not named if it has less than this share of the first one's part in the distance
PREFERRED = 2.5  # the present value is named rather than a summary, unless that differs this much more
SUMMARIES = ("averaged", "had a deviation of", "fell to", "rose to")


@dataclass(frozen=True)
class SeriesExplainer(Grounds):
    """Names breaches, and the sensors in which a row's windows differ most from the nearest normal example's."""

    schema: SeriesSchema
    limits: Limits

    @property
    def _windows(self) -> Windows:
        assert isinstance(self.scorer.features, Windows)
        return self.scorer.features

    @cached_property
    def _index(self) -> Index:
        return Index(self._windows.examples, 1)

    def explain(self, cells: Cells, rows: Ints, details: Details, progress: Progress) -> pl.DataFrame:
        """One line for each named column of each of `rows`; `SCHEMA` gives the columns."""
        inputs, parts = self.schema.inputs(cells, self.scorer.detector), [pl.DataFrame(schema=SCHEMA)]
        for part in self.scorer.batches(len(rows), weight=2):
            progress("Finding reasons", part.start, len(rows))
            lines = [*self._breaches(cells, rows[part]), *self._differences(cells, inputs[rows[part]], rows[part])]
            names = ("row", "column", "contribution", "value", "expected", "breach", "text")
            lines = [(row, column and shortened(column, NAME_CHARACTERS), *rest) for row, column, *rest in lines]
            frame = pl.DataFrame(lines, {name: SCHEMA[name] for name in names}, orient="row")
            frame = frame.unique(["row", "column"], keep="first", maintain_order=True).sort("row", maintain_order=True)
            frame = frame.with_columns(rank=pl.int_range(1, pl.len() + 1).over("row"), field=pl.lit(None, pl.Int64))
            most = pl.when(pl.col("row").is_in(list(cells.problems))).then(1).otherwise(MOST_NAMED)
            parts.append(frame.filter(pl.col("rank") <= most).select(list(SCHEMA)))
        return pl.concat(parts)

    def _breaches(self, cells: Cells, rows: Ints) -> list[tuple[object, ...]]:
        """Those that no window shows. A value that is far out does show."""
        values, lines = cells.values[rows], list[tuple[object, ...]]()
        kinds = self.limits.check(values)
        for i, j in np.argwhere((self.escalation.forcing(kinds) > 0) & ~np.isin(kinds, [Breach.FAR, Breach.EXTREME])):
            row, field = int(rows[i]), self.schema.fields[j]
            if row in cells.problems:
                lines.append(
                    (row, self.schema.clock.column, None, None, None, Breach.UNREADABLE.label, cells.problems[row])
                )
            else:
                always = float(self.limits.low[j]) if self.limits.constant[j] else None
                words = cell_words(
                    field, cells.written[field.column][row], float(values[i, j]), np.nan, kinds[i, j], always
                )
                lines.append((row, field.column, None, *words))
        return lines

    def _differences(self, cells: Cells, inputs: Floats, rows: Ints) -> list[tuple[object, ...]]:
        windows, schema = self._windows, self.schema
        sensors, x = len(windows.mean), windows.encode(inputs)
        usual = windows.examples[self._index.query(x)[1][:, 0]]
        gaps = (x - usual) ** 2
        shares = gaps @ (windows.owner[:, None] == np.arange(windows.owner.max() + 1))
        if (cycles := schema.daily + schema.weekly) and windows.others:  # the time is not at fault, but what came then
            shares[:, -cycles:] = -1
        order = np.argsort(-shares, axis=1, kind="stable")[:, :MOST_NAMED]
        ranked = np.take_along_axis(shares, order, axis=1)
        own, expected = inputs[:, : windows.mean.size].reshape(-1, *windows.mean.shape), windows.decode(usual)
        frames, at = cells.line.frames[cells.line.groups[rows], ..., None], np.arange(own.shape[2])
        is_level = (at == 0) | (at % 4 == 2) | bool(self.scorer.detector.lags)
        own, expected = (one * frames[:, 1] + frames[:, 0] * is_level for one in (own, expected))
        gaps = gaps[:, : windows.mean.size].reshape(own.shape)
        gaps[:, :, -1 if self.scorer.detector.lags else 0] *= PREFERRED**2
        telling = np.where(np.isnan(own), -1, gaps).argmax(axis=2)

        lines: list[tuple[object, ...]] = []
        for i, place in np.argwhere((ranked > MINOR * ranked[:, :1]) | (np.arange(order.shape[1]) == 0)).tolist():
            if (j := order[i, place]) < sensors:
                field = schema.fields[schema.sensors[j]]
                how, value, hope, when = self._summary(own[i, j], expected[i, j], int(telling[i, j]))
                shown, other = in_words(field, float(f"{value:.5g}"), None), show_expected(field, hope, value)
                text = f"{short_name(field)} {how}{shown or 'is empty'}{when} (expected about {other})"
                lines.append((rows[i], field.column, ranked[i, place], shown, other, None, text))
            else:
                assert windows.others
                field, value = schema.others[j - sensors], float(inputs[i, windows.mean.size + j - sensors])
                hope = float(windows.others.decode(usual[[i], windows.mean.size :] / OTHERS, j - sensors)[0])
                label = [*field.labels, "a rare value"][int(value)] if field.labels and value >= 0 else None
                lines.append((rows[i], field.column, ranked[i, place], *cell_words(field, label, value, hope, 0, None)))
        return lines

    def _summary(self, own: Floats, expected: Floats, at: int) -> tuple[str, float, float, str]:
        """A verb, the value, the expected one and a time span, for one of a sensor's numbers."""
        value, hope = float(own[at]), float(expected[at])
        if lags := self.scorer.detector.lags:
            return ("", value, hope, "") if at == lags - 1 else ("was ", value, hope, f" {lags - 1 - at} row(s) before")
        if at < 2:
            return "changed by " * at, value, hope, " in one step" * at
        window, summary = divmod(at - 2, 4)
        if summary > 1:
            sign, mean = 2 * summary - 5, 2 + 4 * window
            value, hope = float(own[mean] + sign * value), float(expected[mean] + sign * hope)
        return f"{SUMMARIES[summary]} ", value, hope, f" over the last {self.schema.lengths[window]} rows"
