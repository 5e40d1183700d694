"""Labels of months, quarters, halves and weeks, such as Jan 2015 or 2020-W02, read as the day on which they start.

Most labels speak for themselves. Others, such as 201501 or Jan-15, can be understood only from a whole column;
a `DateStyle` holds what the training column showed.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
import polars as pl

from offbeat.arrays import Bools, Floats
from offbeat.encoders.date_spellings import MONTHS, with_short_months
from offbeat.storage import stored
from offbeat.validation import require

FIRST_YEAR = 1969  # of the hundred years that two digits can mean, as in POSIX
MOST_LABELS = 20_000  # distinct ones that are examined to find a style: four centuries of weeks
LONGEST_LABEL = 12  # characters, of the labels whose meaning depends on a style, such as September-15
MISTYPED_MONTHS = 2  # so many labels such as 2015-13 do not turn a column of months into one of weeks
_EPOCH = date(1970, 1, 1)


def _start(year: int, number: int, months: int) -> date:
    return date(year, (number - 1) * months + 1, 1)


def _day_of_year(year: int, number: int) -> date:
    day = date(year, 1, 1) + timedelta(days=number - 1)
    if day.year != year:
        raise ValueError("no such day")
    return day


def _fiscal_year(year: int, number: int) -> date:
    if number != (year + 1) % 100:
        raise ValueError("not the next year")
    return date(year, 1, 1)


#: The first day of the period of each kind that has a number within a year. They raise ValueError if there is none.
_STARTS: dict[str, Callable[[int, int], date]] = {
    "month": lambda year, number: _start(year, number, 1),
    "month and year": lambda year, number: _start(year, number, 1),  # 012015
    "quarter": lambda year, number: _start(year, number, 3),
    "half": lambda year, number: _start(year, number, 6),
    "week": lambda year, number: date.fromisocalendar(year, number, 1),
    "week and day": lambda year, number: date.fromisocalendar(year, number // 10, number % 10),
    "day": _day_of_year,
    "fiscal year": _fiscal_year,
    "year": lambda year, number: date(year, 1, 1),
}

_LONG_YEAR = "(?:1[6-9]|2[01])[0-9]{2}"
_YEAR = f"(?:fy ?)?(?P<year>{_LONG_YEAR})"
_ANY_YEAR = f"(?:fy ?|')?(?P<year>{_LONG_YEAR}|[0-9]{{2}})"
_GAP = "[-/., _:]{0,2}"
_NUMBER = "(?P<number>[0-9]{1,2})"
_NAME = f"(?P<number>{'|'.join(MONTHS)})"
_WEEK = "(?:w|wk|week|cw|kw)[-. ]?"
_QUARTER = "(?:q|qtr|quarter)[ .]?"
_LABELS = [
    ("month", f"{_YEAR}(?:[-/_]|[-/ :]?m|年){_NUMBER}月?"),
    ("month", f"m?{_NUMBER}[-/]{_YEAR}"),
    ("month", f"{_NAME}(?:{_GAP}| de | of ){_YEAR}"),
    ("month", f"{_NAME}[-. ]{{0,2}}'(?P<year>[0-9]{{2}})"),
    ("month", f"{_YEAR}{_GAP}{_NAME}\\.?"),
    ("quarter", f"{_ANY_YEAR}{_GAP}{_QUARTER}{_NUMBER}"),
    ("quarter", f"{_YEAR}[- ]?[tk]{_NUMBER}"),
    ("quarter", f"{_QUARTER}(?P<number>[1-4]){_GAP}{_YEAR}"),
    ("quarter", f"{_QUARTER}(?P<number>[1-4])(?:[-/ ]|[- ]?(?:'|fy ?))(?P<year>[0-9]{{2}})"),  # but not the room Q101
    ("quarter", f"(?P<number>[1-4])(?:q|(?:st|nd|rd|th) {_QUARTER}){_GAP}{_ANY_YEAR}"),
    ("quarter", f"{_YEAR}[- ](?P<number>[1-4])q"),
    ("quarter", f"t(?P<number>[1-4])[-/ ]{_YEAR}"),
    ("half", f"{_YEAR}{_GAP}[hs]{_NUMBER}"),
    ("half", f"[hs](?P<number>[12]){_GAP}{_YEAR}"),
    ("half", f"(?P<number>[12])h{_GAP}{_YEAR}"),
    ("week", f"{_YEAR}{_GAP}{_WEEK}{_NUMBER}"),
    ("week", "(?P<year>[0-9]{2})-w(?P<number>[0-9]{2})"),
    ("week", f"{_WEEK}{_NUMBER}[-/., ]+{_YEAR}"),
    ("week and day", f"{_YEAR}-?w(?P<number>[0-9]{{2}}-?[1-7])"),
    ("day", f"{_YEAR}-(?P<number>[0-9]{{3}})"),
    ("year", f"fy ?(?P<year>{_LONG_YEAR}|[0-9]{{2}})(?P<number>)"),
]

#: Labels of digits alone, and the kinds of period that they may be, the likeliest first.
_NUMBERED_LABELS = [
    (f"{_YEAR}[-/_. ]?(?P<number>[0-9]{{2}})", ("month", "fiscal year", "week")),
    (f"{_YEAR}[-/_. ]{_NUMBER}", ("month", "week")),
    (f"{_NUMBER}[-/. ]{_YEAR}", ("month", "week")),
    (f"{_NUMBER}{_YEAR}", ("month and year",)),
    (f"{_YEAR}[-/_. ]?(?P<number>[0-9])", ("quarter", "half")),
    (f"(?P<number>[0-9])[-/. ]{_YEAR}", ("quarter", "half")),
    (f"{_YEAR}[-/]..(?P<number>[0-9]{{2}})", ("fiscal year",)),
]
#: A month and two digits, which are a year in some columns and a day in others.
_SHORT_LABELS = [f"{_NAME}[-/. ]{{0,2}}(?P<year>[0-9]{{2}})", f"(?P<year>[0-9]{{1,2}})[-/. ]{{0,2}}{_NAME}\\.?"]


@stored("date.style")
@dataclass(frozen=True)
class DateStyle:
    """What a training column showed about cells that could mean several things."""

    numbered: str | None = None  # the kind of period that labels such as 202002 are; "hour" for 2014060107
    first_year: int | None = None  # the earliest year that two digits can mean, if labels such as Jan-15 are months
    two_decimals: bool = False  # January is 2015.01, so 2015.1 is October

    def validate(self) -> None:
        """Check a loaded style."""
        require(self.numbered in (None, "hour", *_STARTS), "the kind of period")
        require(self.first_year is None or 1000 < self.first_year < 3000, "the century of dates")


def _patterns(style: DateStyle) -> list[tuple[str, str]]:
    """Return the kinds and patterns of labels that a column of that style can have. The first that matches counts."""
    numbered = [(style.numbered, pattern) for pattern, kinds in _NUMBERED_LABELS if style.numbered in kinds]
    short = [("month", pattern) for pattern in _SHORT_LABELS] if style.first_year else []
    return [*((str(kind), pattern) for kind, pattern in numbered), *_LABELS, *short]


def _whole_label(patterns: list[str]) -> str:
    """Return one pattern, without named groups, for a cell that is any of `patterns`."""
    return re.sub(r"\?P<\w+>", "?:", f"^(?:{'|'.join(patterns)})$")


def _year_and_number(match: re.Match[str], first_year: int) -> tuple[int, int]:
    year, number = int(match["year"]), match["number"].replace("-", "")
    if year < 100:
        year = first_year + (year - first_year) % 100
    return year, MONTHS.get(number) or int(number or 0)


def _first_day(label: str, patterns: list[tuple[str, re.Pattern[str]]], first_year: int) -> float:
    for kind, pattern in patterns:
        if match := pattern.fullmatch(label):
            try:
                return (_STARTS[kind](*_year_and_number(match, first_year)) - _EPOCH).days
            except ValueError:
                break
    return np.nan


def _first_days(labels: pl.Series, patterns: list[tuple[str, str]], first_year: int) -> Floats:
    days = np.full(len(labels), np.nan)
    matching = labels.str.contains(_whole_label([pattern for _, pattern in patterns])).arg_true()
    if len(matching):
        compiled = [(kind, re.compile(pattern)) for kind, pattern in patterns]
        days[matching.to_numpy()] = [_first_day(label, compiled, first_year) for label in labels.gather(matching)]
    return days


def _as_labels(text: pl.Series) -> pl.Series:
    text = text.str.replace("\u2019", "'", literal=True).str.replace(r"^([0-9]{5,6})\.0$", "$1")
    return with_short_months(text)


def first_days(text: pl.Series, style: DateStyle) -> Floats:
    """Return the first day of each label in lower case, counted from 1970; NaN where a cell is no such label."""
    labels = _as_labels(text)
    if style.two_decimals:
        labels = labels.str.replace(r"^([0-9]{4})\.1$", "$1.10")
    days = _first_days(labels, _patterns(style), style.first_year or FIRST_YEAR)
    spans = labels.str.extract(r"^([0-9]{4}-[0-9]{2}-[0-9]{2})/[0-9]{4}-[0-9]{2}-[0-9]{2}$")  # pandas' weeks
    span_starts = spans.str.to_date("%Y-%m-%d", strict=False).cast(pl.Float64).to_numpy()
    return np.where(np.isnan(days), span_starts, days)


def may_be_labels(cells: pl.Series) -> bool:
    """Whether most cells, in any case, have a year or two digits beside a word. That rules out most text."""
    year = f"(^|[^0-9]|[Qq][1-4]|[HhSs][12]){_LONG_YEAR}($|[^0-9])"
    short_year = r"^[^0-9]{3,12}[0-9]{2}$|^[0-9]{1,2}[^0-9]{3,12}$|[Qq].*[0-9]$|^[Ff][Yy]"
    has_year = cells.str.contains(f"{year}|{short_year}") & ~cells.str.contains("[0-9]:[0-9]{2}")
    return bool(has_year.sum() > 0.8 * len(cells))


def are_days(text: pl.Series) -> Bools:
    """Whether each label is that of one day, such as 2020-W02-3."""
    patterns = [pattern for kind, pattern in _LABELS if kind in ("week and day", "day")]
    return text.str.contains(_whole_label(patterns)).to_numpy()


def are_short_labels(text: pl.Series) -> bool:
    """Whether most cells are an English month and two digits, such as Jan-15, which could be a year or a day."""
    english = text.str.contains("|".join(MONTHS))
    return bool((_are_short(_as_labels(text)) & english).sum() > len(text) / 2)


def _are_short(labels: pl.Series) -> pl.Series:
    return labels.str.contains(_whole_label(_SHORT_LABELS))


def learn_style(text: pl.Series) -> DateStyle:
    """Return the style of a column's distinct cells, in lower case and none of them empty."""
    labels = _as_labels(text.head(MOST_LABELS))
    if _are_short(labels).sum() > 0.8 * len(labels):
        return DateStyle(first_year=_first_year_of_months(labels))
    digits = labels.filter(labels.str.contains(_whole_label([pattern for pattern, _ in _NUMBERED_LABELS])))
    if len(digits) <= 0.8 * len(labels):
        return DateStyle(first_year=_first_year_of_quarters(labels))

    kinds = ["month", "fiscal year", "week"]
    if digits.str.extract(f"({_LONG_YEAR})").n_unique() > 1:  # so the numbers have gone round
        kinds = ["half", "quarter", *kinds]
        if digits.str.contains("^[0-9]{4}([0-2][0-9]|3[01])$").all():  # at 31, as days such as 200131 do
            kinds.remove("week")
    if digits.str.head(-4).n_unique() > 2:  # not a count from 12015 on
        kinds.append("month and year")
    counts = {kind: _count_of_kind(digits, kind) for kind in kinds}
    best = max(counts, key=lambda kind: counts[kind] - MISTYPED_MONTHS * (kind == "week"))
    if counts[best] <= 0.8 * len(digits):
        return DateStyle()
    return DateStyle(best, two_decimals=digits.str.contains(r"^[0-9]{4}\.0[1-9]$").any())


def _count_of_kind(labels: pl.Series, kind: str) -> int:
    """Return how many labels of digits alone could be periods of that kind."""
    patterns = [(kind, pattern) for pattern, kinds in _NUMBERED_LABELS if kind in kinds]
    return int(np.isfinite(_first_days(labels, patterns, FIRST_YEAR)).sum())


def _first_year(two_digits: list[int]) -> int:
    """Return the start of a century that holds these years in one run, with room for the years to come."""
    years = np.unique(two_digits)
    gaps = np.diff(years, prepend=years[-1] - 100)
    earliest = int(years[gaps.argmax()])
    span = 100 - int(gaps.max())
    earliest += 2000 if earliest + span < 45 else 1900
    return earliest - int(gaps.max()) // 4


def _first_year_of_quarters(labels: pl.Series) -> int | None:
    """Return `_first_year` for labels such as 1Q15, and None for others."""
    short_years = labels.str.extract(r"^(?:[1-4]q[-/ ']*|q[1-4][-/ ']+)([0-9]{2})$").drop_nulls().cast(pl.Int64)
    return _first_year(short_years.to_list()) if len(short_years) else None


def _density(places: Floats) -> float:
    """Return the share of the places that are taken, from the first to the last at the smallest step."""
    places = np.unique(places)
    return 1.0 if len(places) < 2 else float(len(places) / (np.ptp(places) / np.diff(places).min() + 1))


def _first_year_of_months(labels: pl.Series) -> int | None:
    """Return `_first_year` if labels such as Jan-15 are months. None if they are, or may be, days with no year."""
    matches = [re.fullmatch(pattern, label) for label in labels for pattern in _SHORT_LABELS]
    digits, months = np.array([(int(match["year"]), MONTHS[match["number"]]) for match in matches if match]).T
    first_year = _first_year(digits.tolist())
    try:
        days = [date(2000, month, day).toordinal() for month, day in zip(months, digits, strict=True)]
    except ValueError:
        return first_year
    as_months = _density((digits - first_year) % 100 * 12.0 + months)
    return first_year if as_months > 0.5 and as_months > _density(np.array(days, float)) + 0.15 else None
