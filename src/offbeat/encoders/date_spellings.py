"""Rewriting rarer spellings of a date and time into the usual ones. All text here is in lower case."""

import polars as pl

#: In English, and then in German, French, Spanish, Italian, Portuguese and Dutch.
_MONTH_NAMES = [
    "january jänner janvier enero gennaio janeiro januari",
    "february février fevrier febrero febbraio fevereiro februari",
    "march märz mrz mars marzo março maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august août aout agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember décembre decembre diciembre dicembre dezembro",
]
MONTHS = {names[:3]: number for number, names in enumerate(_MONTH_NAMES, 1)}
MONTH = f"(?:{'|'.join(MONTHS)})[a-z]*"
WEEKDAY = "(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*"

#: The three English letters for each name of a month, whole or cut short.
_SHORT_MONTHS = {
    name[:length]: names[:3] for names in _MONTH_NAMES for name in names.split() for length in range(3, len(name) + 1)
}
del _SHORT_MONTHS["jui"]  # juin or juillet
_WORD = "[a-zäéûç]{3,}"

#: Offsets from UTC. CST is Chicago's, IST India's and BST Britain's; see `DOUBTFUL_ZONES`.
ZONE_OFFSETS = {
    "wet": "+00:00", "west": "+01:00", "bst": "+01:00", "cet": "+01:00", "cest": "+02:00", "mez": "+01:00",
    "mesz": "+02:00", "wat": "+01:00", "eet": "+02:00", "eest": "+03:00", "sast": "+02:00", "cat": "+02:00",
    "eat": "+03:00", "msk": "+03:00", "pkt": "+05:00", "ist": "+05:30", "ict": "+07:00", "wib": "+07:00",
    "sgt": "+08:00", "hkt": "+08:00", "awst": "+08:00", "jst": "+09:00", "kst": "+09:00", "acst": "+09:30",
    "acdt": "+10:30", "aest": "+10:00", "aedt": "+11:00", "nzst": "+12:00", "nzdt": "+13:00", "brt": "-03:00",
    "art": "-03:00", "nst": "-03:30", "ndt": "-02:30", "ast": "-04:00", "adt": "-03:00", "est": "-05:00",
    "edt": "-04:00", "cst": "-06:00", "cdt": "-05:00", "mst": "-07:00", "mdt": "-06:00", "pst": "-08:00",
    "pdt": "-07:00", "akst": "-09:00", "akdt": "-08:00", "hst": "-10:00", "ut": "utc", "idt": "+03:00",
}  # fmt: skip

#: Abbreviations that several zones share, with those that may stand beside them. Alone, a wrong offset moves all times
#: alike and does no harm.
DOUBTFUL_ZONES = {"ist": set(), "cst": {"cdt", "est", "edt", "mst", "mdt", "pst", "pdt"}, "ast": {"adt"}}

_DATE = rf"(?:[0-9]{{1,4}}|{MONTH})[a-z]*[-/. 年]+(?:[0-9]{{1,2}}|{MONTH})[a-z]*[-/., 月]+[0-9]{{1,4}}日?"
_MONTH_AND_DAY = rf"(?:{MONTH} [0-9]{{1,2}}|[0-9]{{1,2}}[- ]{MONTH})"
_TIME = r"[0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:[.,][0-9]+)?)?(?: ?[ap]m)?"
_ZONE = r"(?: ?(?:z|[a-z]{2,4}|(?:utc|gmt)?[-+][0-9:]{1,5}))?"

_WORDING = [
    (r"^\[(.*)\]$", "$1"),  # as in web servers' logs
    (r" ?(\([^()0-9]+\)|\[[a-z_/]+\])$", ""),  # a zone's name after its offset, from JavaScript or Java
    (r"([-+][0-9]{4}) (?:[a-z]+|[-+][0-9]+)$", "$1"),  # and from Go
    (r"([ap])\. ?m\.?", "${1}m"),
    (r" (at|de|um|@|-) | uhr$", " "),
    (rf"^{WEEKDAY}\.?,? ", ""),
]
_LAYOUTS = [
    (rf"^({_MONTH_AND_DAY}) ({_TIME})({_ZONE}) ([0-9]{{4}})({_ZONE})$", "$1 $4 $2$3$5"),  # ctime
    (rf"^({_TIME}),? ({_DATE})$", "$2 $1"),
    (rf"^([0-9]{{1,2}})({MONTH})([0-9]{{2}}|[0-9]{{4}})($|[ :t])", "$1-$2-$3$4"),  # 01JAN2015, from SAS and Stata
    (rf"^([0-9]{{4}})({MONTH})([0-9]{{2}})($|[ :t])", "$1-$2-$3$4"),
    (r"^([0-9]{4})([0-9]{2})([0-9]{2})($|[-_ t])", "$1-$2-$3$4"),
    (r"^([0-9]{4})[_:]([0-9]{2})[_:]([0-9]{2})", "$1-$2-$3"),  # in file names, and Exif
    (r"^([0-9]{4}-[0-9]{2}-[0-9]{2})(z|[-+][01][0-9]:[03]0)$", "$1 00:00$2"),  # a date with a zone, from XML
    (rf"^({_DATE})[-_ t]([0-9]{{2}})[-_]?([0-9]{{2}})[-_]?([0-9]{{2}}(?:[.,][0-9]+)?)({_ZONE})$", "$1 $2:$3:$4$5"),
    (rf"^({_DATE})[-_ t]([0-9]{{2}})[-_h时]?([0-9]{{2}})分?({_ZONE})$", "$1 $2:$3$4"),
    (rf"^({_DATE})[-_ t,:]+([0-9]{{1,2}})[h时時]?( ?[ap]m)?({_ZONE})$", "$1 $2:00$3$4"),  # an hour alone
    (rf"^({_DATE})[-_]([0-9]{{2}}[:.][0-9]{{2}})", "$1 $2"),  # from Db2
    (r"( [0-9]{1,2}:[0-9]{2}:[0-9]{2}):([0-9]{3})", "$1.$2"),  # from SQL Server
    (r"(?:utc|gmt) ?([-+][0-9])", "$1"),
    (r"(:[0-9]{2}(?:\.[0-9]+)?(?: ?[ap]m)? ?[-+])([0-9])(:[0-9]{2})?$", "${1}0$2$3"),
]


def with_short_months(text: pl.Series) -> pl.Series:
    """Return the text with its first word, if that names a month, replaced by three English letters."""
    words = text.str.extract(f"({_WORD})").replace(_SHORT_MONTHS).fill_null("")
    return pl.select(pl.lit(text).str.replace(_WORD, pl.lit(words))).to_series()


def zone_abbreviations(text: pl.Series) -> pl.Series:
    """Return the abbreviation of a zone, such as "cest", that follows each time; null where there is none."""
    return text.str.extract(rf"[0-9m] ?({'|'.join([*ZONE_OFFSETS, 'utc', 'gmt'])})(?: [0-9]{{4}})?$")


def respelt(text: pl.Series) -> pl.Series:
    """Return dates and times with marks between their numbers, the date first, and zones as offsets.

    >>> respelt(pl.Series(["20140601t0730z", "sun jun 1 07:30:00 cest 2014", "06/01/14 3 pm"])).to_list()
    ['2014-06-01 07:30z', 'jun 1 2014 07:30:00 +02:00', '06/01/14 3:00 pm']
    """
    for pattern, replacement in _WORDING:
        text = text.str.replace_all(pattern, replacement)
    text = with_short_months(text.str.strip_chars())
    for pattern, replacement in _LAYOUTS:
        text = text.str.replace(pattern, replacement)
    for name in zone_abbreviations(text).drop_nulls().unique():
        text = text.str.replace(f"{name}$", ZONE_OFFSETS.get(name, name))
    return text


def lacks_year(text: pl.Series) -> pl.Series:
    """Whether each cell is like syslog's "jan 15 10:10:00", whose hour must not be taken for a year."""
    return text.str.contains(rf"^(?:{WEEKDAY},? )?{_MONTH_AND_DAY} {_TIME}{_ZONE}$")
