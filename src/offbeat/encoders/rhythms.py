"""What a healthy series shows of its own habits: its period, its daily and weekly cycles, and how it wanders."""

import numpy as np

from offbeat.arrays import Floats, Ints
from offbeat.encoders.dates import DAY
from offbeat.encoders.features import moments

USUAL_WINDOW, LONGEST_WINDOW = 128, 512
CLEAR = 0.8  # the autocorrelation of a series that repeats
BLOCKS, LEAST_TRUST = 10, 0.04


def frames(x: Floats, groups: Ints, count: int) -> Floats:
    """For each machine and sensor, a shift and a scale that bring it to the others, where machines clearly differ."""
    result = np.array([np.zeros((count, x.shape[1])), np.ones((count, x.shape[1]))]).swapaxes(0, 1).copy()
    parts = [rows for rows in np.split(np.arange(len(x)), np.flatnonzero(np.diff(groups)) + 1) if len(rows) >= 20]
    if len(parts) < 2:
        return result
    mean, deviation, constant = np.array([moments(x[rows]) for rows in parts]).swapaxes(0, 1)
    varying = np.ma.masked_where(constant > 0, deviation)
    usual = np.exp(np.log(varying).mean(axis=0)).filled(0)
    scaled = (varying.max(axis=0) > 2 * varying.min(axis=0)).filled(False)
    scale = np.where(scaled & (constant == 0), deviation / np.where(scaled, usual, 1), 1)
    shift = np.where(scaled | (mean.std(axis=0) > usual), mean - scale * np.median(mean, axis=0), 0)
    own = groups[[rows[0] for rows in parts]]
    result[own] = np.stack([shift, scale], axis=1)
    for group in np.setdiff1d(groups, own):  # too few rows for a frame of its own
        result[group] = result[own[(np.abs(moments(x[groups == group])[0] - mean) / deviation).sum(axis=1).argmin()]]
    return result


def period(z: Floats) -> int | None:
    """The shortest lag at which standardised sensors, (steps, sensors), clearly repeat after first turning away."""
    z = z[-20_000:]
    most = min(len(z) // 4, LONGEST_WINDOW + 1)
    if most < 8 or not z.any():
        return None
    power = np.abs(np.fft.rfft(z, 2 * len(z), axis=0)) ** 2
    match = np.fft.irfft(power.sum(axis=1))[:most] / (len(z) - np.arange(most))
    match = np.where(np.minimum.accumulate(match) < 0, match / match[0], 0)
    peaks = np.flatnonzero(
        (match[1:-1] >= match[:-2]) & (match[1:-1] > match[2:]) & (match[1:-1] > max(CLEAR, 0.9 * match.max()))
    )
    return int(peaks[0]) + 1 if len(peaks) else None


def window_lengths(stretch: int, repeat: int | None) -> list[int]:
    """Up to three, each four times the last. The longest is a period or 128 steps, within half of a `stretch`.

    >>> window_lengths(5000, None), window_lengths(5000, 50), window_lengths(30, None)
    ([8, 32, 128], [3, 12, 50], [2, 3, 15])
    """
    longest = min(repeat * -(-16 // repeat) if repeat else USUAL_WINDOW, stretch // 2)
    return sorted({max(longest // share, 2) for share in (16, 4, 1)})


def _from_other_turns(z: Floats, slots: Ints, turns: Ints) -> Floats:
    """What is left of each value when its slot's mean in the other half of the turns is taken off."""
    left = z.copy()
    for half in (turns % 2 == 0, turns % 2 == 1):
        counts = np.bincount(slots[~half], minlength=slots.max() + 1)
        for j in range(z.shape[1]):
            left[half, j] -= (np.bincount(slots[~half], z[~half, j], len(counts)) / np.maximum(counts, 1))[slots[half]]
    return left


def cycles(z: Floats, local: Floats) -> tuple[bool, bool, Floats]:
    """Whether the hour, and the weekday, foretell some sensor on other days; and what they leave of `z`."""
    days, hours = (local // DAY).astype(np.int64), (local % DAY // 3600).astype(np.int64)
    span, daily, weekly, left = float(np.ptp(local)), False, False, z
    if span >= 1.9 * DAY:
        hourly = _from_other_turns(z, hours, ((local - local.min()) // DAY).astype(np.int64))
        if daily := bool((helped := hourly.var(axis=0) < 0.7 * z.var(axis=0)).any()):
            left = np.where(helped, hourly, z)
    if span >= 13.5 * DAY:
        by_week = _from_other_turns(z, days % 7 * 24 + hours, ((local - local.min()) // (7 * DAY)).astype(np.int64))
        if weekly := bool((helped := by_week.var(axis=0) < 0.75 * left.var(axis=0)).any()):
            daily, left = bool(np.ptp(hours)), np.where(helped, by_week, left)
    return daily, weekly, left


def trust(z: Floats) -> Floats:
    """For each standardised sensor, from 1 if it keeps its level down to `LEAST_TRUST` if it wanders off."""
    blocks = np.array_split(z, max(min(BLOCKS, len(z) // 20), 1))
    between = np.array([block.mean(axis=0) for block in blocks]).var(axis=0)
    return np.asarray(np.maximum((1 - between) ** 3, LEAST_TRUST))
