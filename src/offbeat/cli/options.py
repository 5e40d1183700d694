"""Options that several commands share."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import click
from click import option

from offbeat.cli.terminal import printable
from offbeat.errors import OffbeatError
from offbeat.io.suffixes import check_model_name, check_report_name

F = TypeVar("F", bound=Callable[..., None])
PATH = click.Path(path_type=Path, allow_dash=True, readable=False)


def _together(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    def apply(command: F) -> F:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def pairs(_: click.Context, parameter: click.Parameter, given: Iterable[str]) -> dict[str, str]:
    """KEY=VALUE arguments as a dictionary."""
    result: dict[str, str] = {}
    for text in given:
        key, equals, value = text.rpartition("=")
        if not (equals and key):
            raise OffbeatError(f'{parameter.opts[0]} takes NAME=VALUE; got "{text}".')
        key, value = key.strip(), value.strip()
        if result.setdefault(key, value) != value:
            raise OffbeatError(
                f'{parameter.opts[0]} gives "{key}" two values, "{result[key]}" and "{value}". Keep one.'
            )
    return result


class Commands(click.Group):
    """Refuses an option of one value that is given twice, of which Click would keep only the last."""

    def invoke(self, ctx: click.Context) -> Any:
        """Run the command. Click's own errors quote arguments, which may be file names with escape codes."""
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            message = error.format_message()
            if message == printable(message):
                raise
            raise click.UsageError(printable(message), error.ctx) from error

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if command is not None:
            own = click.Context(command, parent=ctx, info_name=name)
            given = command.make_parser(own).parse_args(list(rest))[2]
            for parameter in dict.fromkeys(given):
                single = isinstance(parameter, click.Option) and not (parameter.multiple or parameter.is_flag)
                if single and given.count(parameter) > 1:
                    raise OffbeatError(f"{parameter.opts[0]} takes one value, and was given more than once. Keep one.")
        return name, command, rest


def _checked_by(check: Callable[[Path], None]) -> Callable[[click.Context, click.Parameter, Path | None], Path | None]:
    """Return a callback that refuses an output's name before any work is done."""

    def callback(_: click.Context, __: click.Parameter, path: Path | None) -> Path | None:
        if path is not None:
            check(path)
        return path

    return callback


def data(name: str, metavar: str) -> Callable[[F], F]:
    """The argument that takes one or more files, folders or globs."""
    return click.argument(name, metavar=f"{metavar}...", type=PATH, nargs=-1, required=True)


def source(paths: tuple[Path, ...]) -> Path | list[Path] | None:
    """Return what the library takes for those paths."""
    return paths[0] if len(paths) == 1 else list(paths) or None


model_file = click.argument("model_file", metavar="MODEL", type=PATH)
as_json = option("--json", "as_json", is_flag=True, help="Print JSON.")
results = option(
    "--output", "-o", type=PATH, metavar="FILE",
    help="Where to write every row. The suffix picks the format; - is CSV on standard output.",
)  # fmt: skip

maps = option("--maps", type=PATH, metavar="DIR", help="Also write each picture with its heat map over it.")
report = option(
    "--report",
    type=PATH,
    callback=_checked_by(check_report_name),
    metavar="PAGE.html",
    help="Also write a self-contained page.",
)


def model_output(*, required: bool) -> Callable[[F], F]:
    """The option that names a new model file."""
    return option(
        "--output", "-o", type=PATH, required=required, callback=_checked_by(check_model_name), metavar="MODEL",
        help="The model file to write.",
    )  # fmt: skip


# The options below arrive as the library's own keywords.


def labelling(*, required: bool) -> Callable[[F], F]:
    use = "The column that says which rows are anomalies." if required else "Train on this column's normal rows only."
    return _together(
        option("--label", required=required, metavar="COL", help=use),
        option(
            "--normal", multiple=True, metavar="VALUE", help="A label of normal rows, if not 0 or false; repeatable."
        ),
    )


rate = option(
    "--false-alarm-rate", default=0.01, show_default=True, metavar="SHARE", help="Of normal rows, to be flagged."
)
series = _together(
    option("--time", metavar="COL", help="The time column, which makes the table a series."),
    option(
        "--group",
        multiple=True,
        metavar="COL",
        help="Keeps machines' series apart, or holds out a customer's rows together; repeatable.",
    ),
)
classes = option("--classes", metavar="COL", help="The class of each normal row; for sub-folders, folder.")
costs = _together(
    option("--cost-miss", type=float, metavar="X", help="What a missed anomaly costs."),
    option("--cost-false-alarm", type=float, metavar="Y", help="What a false alarm costs."),
    option("--prevalence", type=float, metavar="SHARE", help="Of anomalies in real traffic, if not as in the file."),
)
settings = option("--set", "settings", multiple=True, callback=pairs, metavar="KEY=VALUE", help="A detector setting.")
seed = option("--seed", default=0, metavar="N", help="The same seed gives the same result.")
detector = _together(
    option("--detector", default="auto", show_default=True, metavar="NAME", help="See `offbeat detectors`."), settings
)
typing = _together(
    option("--ignore", multiple=True, metavar="COL", help="A column not to score; repeatable."),
    option(
        "--type", "types", multiple=True, callback=pairs, metavar="COL=TYPE",
        help="number, category, boolean, timestamp, time or id; repeatable.",
    ),
    seed,
)  # fmt: skip
reading = _together(
    option("--encoding", metavar="NAME", help="Of a text file, if not UTF-8."),
    option("--separator", metavar="CHAR", help="Between cells, if it is misread."),
    option("--header-row", type=int, metavar="N", help="The header's row, if it is misread; 0 for none."),
    option("--quotes", metavar="standard|one-line", help="Whether a quoted cell may span lines, if it is misread."),
    option("--sheet", metavar="NAME", help="Of a workbook; by default the longest."),
    option("--decimal", metavar=".|,", help="The decimal mark, if 1,234 is ambiguous."),
    option("--dates", metavar="day-first|month-first", help="If 01/02/2024 is ambiguous."),
)
