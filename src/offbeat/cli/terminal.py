"""What people see: notices and progress on stderr, and plain tables."""

import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from offbeat.io import display

QUIET_SECONDS = 1.0  # work that is done by then shows no progress
LOG_SECONDS = 5.0  # between lines of progress when stderr is not a terminal
# Text from a file is cut to these lengths, so that one long cell or heading does not bury the rest.
CELL_CHARACTERS, LINE_CHARACTERS = 1000, 4000


def printable(text: object) -> str:
    """A line of bearable length, with its control characters spelt out so that they cannot steer the terminal."""
    return display.printable(display.shortened(text, LINE_CHARACTERS))


def say(*lines: str) -> None:
    """Print to stderr."""
    for line in lines:
        print(printable(line), file=sys.stderr)


def note(notices: Iterable[str]) -> None:
    """Print notices to stderr."""
    say(*(f"Note: {notice}" for notice in notices))


def columns(rows: Iterable[Sequence[object]], indent: str = "  ") -> list[str]:
    """Lines with the cells of `rows` aligned.

    >>> columns([("a", 1), ("bcd", 2)], indent="")
    ['a    1', 'bcd  2']
    """
    cells = [[printable(display.shortened(cell, CELL_CHARACTERS)) for cell in row] for row in rows]
    widths = [min(max(map(len, column)), 40) for column in zip(*cells, strict=True)]
    return [(indent + "  ".join(map(str.ljust, row, widths))).rstrip() for row in cells]


class _Display:
    def __init__(self) -> None:
        self.due = time.monotonic() + QUIET_SECONDS
        self.bar: Any = None
        self.compiled = False

    def __call__(self, task: str, done: int, total: int) -> None:
        if time.monotonic() < self.due or done >= total > 0:
            return
        if not sys.stderr.isatty():
            self.due = time.monotonic() + LOG_SECONDS
            say(f"{task}: {done / total:.0%}" if total else task)
            return
        if self.bar is None:
            from rich.console import Console
            from rich.progress import Progress, TextColumn

            description = TextColumn("{task.description}", markup=False)
            _, *gauges = Progress.get_default_columns()
            console = Console(stderr=True, markup=False, emoji=False)
            self.bar = Progress(description, *gauges, console=console, transient=True, redirect_stdout=False)
            self.bar.add_task(printable(task), total=None)
            self.bar.start()
        self.bar.update(self.bar.task_ids[0], description=printable(task), completed=done, total=total or None)

    def notify(self, event: object) -> None:
        if not self.compiled:
            self.compiled = True
            say("Compiling for this processor; later runs start at once.")


@contextmanager
def progress() -> Iterator[_Display]:
    """A progress callback for the library, which also tells when kernels are being compiled."""
    from numba.core import event

    shown = _Display()
    methods = {"on_start": lambda _, started: shown.notify(started), "on_end": lambda *_: None}
    try:
        with event.install_listener("numba:compile", type("Listener", (event.Listener,), methods)()):
            yield shown
    finally:
        if shown.bar:
            shown.bar.stop()
