"""Which scores stand out from the rest, when there is no clean data to compare them with."""

import numpy as np

from offbeat.arrays import Bools, Floats


def heights(scores: Floats) -> Floats:
    """Scores on a scale that suits any detector: log(1 + (score - lowest) / unit).

    The unit is the median's distance from the lowest score, or a quarter of the median if that is more.
    """
    above = scores - scores.min()
    return np.asarray(np.log1p(above / (max(np.median(above), abs(np.median(scores)) / 4) or above.mean() or 1)))


def standing_out(scores: Floats) -> Bools:
    """The rows whose `heights` lie beyond a far fence, or above a clear gap in the top eighth.

    The fence is the 90th percentile plus twice its distance from the median, and plus 0.4 at least. A gap
    is a step of 0.7 that is also eight times what the thinning of the tail would explain. Where scores are
    mostly ties, the tail comes in steps, and the 99th percentile takes the place of the 90th.
    """
    height = heights(scores)
    tied = 10 * len(np.unique(height)) < len(height)
    median, upper, tail = np.quantile(height, [0.5, 0.75, 0.99 if tied else 0.9])
    cut = tail + max(2 * (tail - median), 0.4)
    top = np.sort(height)[::-1][: len(height) // 8 + 1]
    usual_steps = (upper - median) / np.log(2) / np.arange(1, len(top))
    if len(gaps := np.flatnonzero(-np.diff(top) > np.maximum(8 * usual_steps, 0.7))):
        cut = min(cut, top[gaps[-1] + 1])
    return np.asarray(height > cut)
