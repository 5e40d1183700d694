"""Summaries of the last few values of a series."""

import numpy as np

from offbeat.arrays import Floats, Ints
from offbeat.kernels import kernel


@kernel
def summarise(series: Floats, places: Ints, runs: Ints, lengths: Ints, out: Floats) -> None:
    """Fill `out`, (places, sensors, 2 + 4 x lengths), from `series`, (sensors, steps).

    The entries are the value and the step to it; then for each of the ascending `lengths` the mean, the deviation,
    and how far the lowest and the highest value lie from the mean. Those that need more than the `runs` values up
    to a place are NaN. Each window is summed afresh, so that no earlier value leaves a trace of rounding.
    """
    for i in range(len(places)):
        at = places[i]
        for s in range(len(series)):
            now = series[s, at]
            out[i, s, 0] = now
            out[i, s, 1] = now - series[s, at - 1] if runs[i] > 1 else np.nan
            total = squares = low = high = 0.0
            done = 0
            for w in range(len(lengths)):
                length, mean = lengths[w], np.nan
                if runs[i] >= length:
                    for value in series[s, at + 1 - length : at + 1 - done]:
                        total += value - now
                        squares += (value - now) ** 2
                        low, high = min(low, value - now), max(high, value - now)
                    done, mean = length, total / length
                out[i, s, 2 + 4 * w] = now + mean
                out[i, s, 3 + 4 * w] = np.sqrt(abs(squares / length - mean * mean))
                out[i, s, 4 + 4 * w] = mean - low
                out[i, s, 5 + 4 * w] = high - mean
