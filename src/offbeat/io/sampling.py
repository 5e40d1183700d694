"""A uniform sample, in one pass, of a table that may not fit in memory."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from offbeat.arrays import Floats
from offbeat.io.read import joined
from offbeat.io.table import Table

MOST_CELLS, LEAST_ROWS = 8_000_000, 20_000
STRETCHES = 16  # in a sample of a series


def sampled(batches: Iterable[Table], random: np.random.Generator, *, stretches: bool) -> Table:
    """All the rows, or if they are too many, as many as fit; with `stretches`, in runs that stay together.

    Each row or run draws a number, and those with the lowest are kept, in their order.
    """
    parts, draws, bar, seen, run_draws = list[Table](), list[Floats](), 1.0, 0, np.empty(0)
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
        size, rows = size or (most // STRETCHES if stretches else 1), np.arange(seen, seen + table.frame.height)
        if stretches:
            run_draws = np.r_[run_draws, random.random(rows[-1] // size + 1 - len(run_draws))]
        drawn = run_draws[rows // size] if stretches else random.random(len(rows))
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
