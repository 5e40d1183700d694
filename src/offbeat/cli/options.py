"""Options that several commands share."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

from typer import Argument, Context, Option

from offbeat.errors import OffbeatError

if TYPE_CHECKING:
    from offbeat.io.table import ReadOptions

FORMATS = "CSV, TSV, Parquet, JSON Lines, xlsx or .npy; - is standard input."

ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model file from `offbeat fit`.")]
DetectorName = Annotated[
    str, Option("--detector", metavar="NAME", help="The method; see `offbeat detectors`.")
]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="A detector setting; repeatable.")
]
Ignore = Annotated[list[str] | None, Option(metavar="COL", help="A column not to score; repeatable.")]
Types = Annotated[
    list[str] | None,
    Option(
        "--type", metavar="COL=TYPE", help="number, category, boolean, timestamp, time or id; repeatable."
    ),
]
Seed = Annotated[int, Option(metavar="N", help="The same seed gives the same result.")]
Results = Annotated[
    Path | None,
    Option(
        "--output",
        "-o",
        metavar="FILE",
        help="Where to write every row; the suffix picks the format, - is CSV on standard output.",
    ),
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]

Encoding = Annotated[str | None, Option(metavar="NAME", help="Of a text file, if not UTF-8.")]
Separator = Annotated[str | None, Option(metavar="CHAR", help="Between cells, if it is misread.")]
HeaderRow = Annotated[int | None, Option(metavar="N", help="The header's row, if it is misread; 0 for none.")]
Sheet = Annotated[str | None, Option(metavar="NAME", help="Of a workbook; by default the longest.")]
Decimal = Annotated[str | None, Option(metavar=".|,", help="The decimal mark, if 1,234 is ambiguous.")]
Dates = Annotated[str | None, Option(metavar="day-first|month-first", help="If 01/02/2024 is ambiguous.")]


def reading(context: Context) -> "ReadOptions":
    """The options of this command that say how to read its data."""
    from offbeat.io.table import ReadOptions

    return cast(ReadOptions, {name: context.params[name] for name in ReadOptions.__annotations__})


def pairs(option: str, given: Iterable[str] | None) -> dict[str, Any]:
    """KEY=VALUE arguments as a dictionary."""
    result = {}
    for text in given or ():
        key, equals, value = text.rpartition("=")
        if not (equals and key):
            raise OffbeatError(f'{option} takes NAME=VALUE; got "{text}".')
        result[key.strip()] = value.strip()
    return result
