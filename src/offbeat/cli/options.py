"""Options that several commands share."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import click
from click import option

from offbeat.errors import OffbeatError

F = TypeVar("F", bound=Callable[..., None])
PATH = click.Path(path_type=Path, allow_dash=True, readable=False)


def _together(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    def apply(command: F) -> F:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def _pairs(_: click.Context, parameter: click.Parameter, given: Iterable[str]) -> dict[str, str]:
    result = {}
    for text in given:
        key, equals, value = text.rpartition("=")
        if not (equals and key):
            raise OffbeatError(f'{parameter.opts[0]} takes NAME=VALUE; got "{text}".')
        result[key.strip()] = value.strip()
    return result


model_file = click.argument("model_file", metavar="MODEL", type=PATH)
as_json = option("--json", "as_json", is_flag=True, help="Print JSON.")
results = option(
    "--output", "-o", type=PATH, metavar="FILE",
    help="Where to write every row. The suffix picks the format; - is CSV on standard output.",
)  # fmt: skip

#: These two groups arrive as the library's own keywords.
learning = _together(
    option("--detector", default="auto", show_default=True, metavar="NAME", help="See `offbeat detectors`."),
    option("--set", "settings", multiple=True, callback=_pairs, metavar="KEY=VALUE", help="A detector setting."),
    option("--ignore", multiple=True, metavar="COL", help="A column not to score; repeatable."),
    option(
        "--type", "types", multiple=True, callback=_pairs, metavar="COL=TYPE",
        help="number, category, boolean, timestamp, time or id; repeatable.",
    ),
    option("--seed", default=0, metavar="N", help="The same seed gives the same result."),
)  # fmt: skip
reading = _together(
    option("--encoding", metavar="NAME", help="Of a text file, if not UTF-8."),
    option("--separator", metavar="CHAR", help="Between cells, if it is misread."),
    option("--header-row", type=int, metavar="N", help="The header's row, if it is misread; 0 for none."),
    option("--sheet", metavar="NAME", help="Of a workbook; by default the longest."),
    option("--decimal", metavar=".|,", help="The decimal mark, if 1,234 is ambiguous."),
    option("--dates", metavar="day-first|month-first", help="If 01/02/2024 is ambiguous."),
)
