"""Lengths of time in the notations of clocks and of ISO 8601: 1:02:03, 0 days 00:01:30, PT1M30S."""

import numpy as np
import polars as pl

from offbeat.arrays import Floats
from offbeat.encoders import units

_AMOUNT = r"[0-9]+(?:[.,][0-9]+)?"
_ISO = (
    rf"^(?<minus>-)?P(?:(?<year>{_AMOUNT})Y)?(?:(?<month>{_AMOUNT})M)?(?:(?<week>{_AMOUNT})W)?(?:(?<day>{_AMOUNT})D)?"
    rf"(?:T(?:(?<hour>{_AMOUNT})H)?(?:(?<minute>{_AMOUNT})M)?(?:(?<second>{_AMOUNT})S)?)?$"
)
# pandas and Python give the days a sign of their own: "-1 days +23:59:30" is minus 30 seconds.
_CLOCK = (
    r"^(?:(?<day>-?[0-9]+) days?,? \+?)?(?<minus>-)?(?:(?<hour>[0-9]+):)?"
    r"(?<minute>[0-9]+):(?<second>[0-5][0-9](?:[.,][0-9]+)?)$"
)
TWO_PARTS = r"^-?[0-9]+:[0-9]{2}([.,][0-9]+)?$"


def _seconds(text: pl.Series, pattern: str) -> Floats:
    """Add up the groups of `pattern`, which are named after their units. NaN where it does not match."""
    groups = text.str.extract_groups(pattern).struct.unnest()
    total, matched = np.zeros(len(text)), np.zeros(len(text), bool)
    for group in groups.drop("minus"):
        amounts = group.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False).to_numpy()
        total += np.nan_to_num(amounts, posinf=np.inf) * float(units.ratio(units.DURATION, group.name, "s") or 0)
        matched |= ~np.isnan(amounts)
    signs = np.where(groups["minus"].is_null().to_numpy(), 1, -1)
    return np.where(matched, signs * total, np.nan)


def read_durations(text: pl.Series, *, two_parts: bool) -> Floats:
    """Return the seconds of cleaned text, or NaN. Only with `two_parts` is 1:30 read, as minutes and seconds."""
    text = text.str.replace(r"^([0-9]+)[-.]([0-9]{2}:[0-9]{2}:)", "$1 days $2")  # as Slurm and .NET write days
    seconds = np.fmax(_seconds(text, _CLOCK), _seconds(text, _ISO))
    if not two_parts:
        seconds[text.str.contains(TWO_PARTS).to_numpy()] = np.nan
    return seconds


def as_clock(seconds: float, parts: int) -> str:
    """Write a length of time as h:mm:ss, or as m:ss if `parts` is 2.

    >>> as_clock(3723, 3), as_clock(-61.5, 2)
    ('1:02:03', '-1:01.5')
    """
    minutes, rest = divmod(round(abs(seconds), 6), 60)
    hours, within_hour = divmod(int(minutes), 60)
    head = f"{hours}:{within_hour:02}" if parts == 3 else str(int(minutes))
    tail = f"{rest:09.6f}".rstrip("0").removesuffix(".")
    return f"{'-' * (seconds < 0)}{head}:{tail}"
