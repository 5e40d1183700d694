"""A uniform sample, in one pass, of a table that may not fit in memory."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from offbeat.arrays import Floats
from offbeat.io.read import joined
from offbeat.io.table import Table

MOST_CELLS, LEAST_ROWS = 8_000_000, 20_000
STRETCHES, MACHINE_STRETCH = 16, 1000  # in a sample of a series; the most rows in one, if there are several machines


def _run_draws(
    table: Table, size: int, groups: Sequence[str], runs: dict[object, tuple[int, Floats]], random: np.random.Generator
) -> Floats:
    """Runs are counted machine by machine; `runs` has each one's rows and draws so far."""
    drawn = np.empty(table.frame.height)
    keys = [table.frame[table.column(name)] for name in groups] or [pl.repeat(0, len(drawn), eager=True)]
    machines = pl.DataFrame({str(position): key for position, key in enumerate(keys)})
    for name, own in machines.with_row_index().group_by(machines.columns, maintain_order=True):
        count, draws = runs.get(name, (0, random.random(1) * (1e-9 if groups else 1)))  # no machine goes without
        places = (count + np.arange(len(own))) // size
        runs[name] = count + len(own), np.r_[draws, random.random(places[-1] + 1 - len(draws))]
        drawn[own["index"].to_numpy()] = runs[name][1][places]
    return drawn


def sampled(
    batches: Iterable[Table], random: np.random.Generator, *, stretches: bool, groups: Sequence[str] = ()
) -> Table:
    """All the rows, or if they are too many, as many as fit; with `stretches`, in runs that stay together.

    Each row or run draws a number, and those with the lowest are kept, in their order.
    """
    parts, draws, bar, seen, runs = list[Table](), list[Floats](), 1.0, 0, dict[object, tuple[int, Floats]]()
    most = size = 0

    def thin() -> float:
        nonlocal parts, draws
        drawn = np.concatenate(draws)
        lowest_dropped = float(np.partition(drawn, most)[most])
        parts = [part.only(own < lowest_dropped) for part, own in zip(parts, draws, strict=True)]
        draws = [own[own < lowest_dropped] for own in draws]
        return lowest_dropped

    for table in batches:
        most = most or max(MOST_CELLS // table.frame.width, LEAST_ROWS)
        size, rows = (
            size or (min(most // STRETCHES, MACHINE_STRETCH if groups else most) if stretches else 1),
            np.arange(seen, seen + table.frame.height),
        )
        drawn = _run_draws(table, size, groups, runs, random) if stretches else random.random(len(rows))
        parts.append(table if bar == 1 else table.only(drawn < bar))
        draws.append(drawn[drawn < bar])
        seen += len(rows)
        if len(parts) > 1 and sum(map(len, draws)) > 1.25 * most:
            bar = thin()
    if bar == 1:
        return joined(parts)
    if sum(map(len, draws)) > most:
        thin()
    sample = joined(parts)
    how = f"whole stretches of {size:,} rows" if stretches else "rows"
    notice = f"{sample.source} has {seen:,} rows. Fitted on {sample.frame.height:,}, a uniform sample of {how}."
    numbers = np.concatenate([part.positions for part in parts])
    return replace(sample, numbers=numbers, notices=[*sample.notices, notice])
