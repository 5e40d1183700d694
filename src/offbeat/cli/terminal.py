"""What people see: notices and progress on stderr, and plain tables."""

import re
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

QUIET_SECONDS = 1.0  # work that is done by then shows no progress
LOG_SECONDS = 5.0  # between lines of progress when stderr is not a terminal


def printable(text: object) -> str:
    """Text from a file, with its control characters spelt out so that they cannot steer the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], str(text))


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
    cells = [[printable(cell) for cell in row] for row in rows]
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
            from rich.progress import Progress

            self.bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            self.bar.add_task(task, total=None)
            self.bar.start()
        self.bar.update(self.bar.task_ids[0], description=task, completed=done, total=total or None)

    def notify(self, event: object) -> None:
        if not self.compiled:
            self.compiled = True
            say("Compiling for this processor; later runs start at once.")


@contextmanager
def progress() -> Iterator[_Display]:
    """A progress callback for the library, which also tells when kernels are being compiled."""
    from numba.core import event

    display = _Display()
    methods = {"on_start": lambda _, started: display.notify(started), "on_end": lambda *_: None}
    try:
        with event.install_listener("numba:compile", type("Listener", (event.Listener,), methods)()):
            yield display
    finally:
        if display.bar:
            display.bar.stop()
