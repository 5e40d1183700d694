"""A series' one history, shared by requests that are scored at the same time."""

import asyncio
from collections import ChainMap
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from threading import Lock
from typing import TypeVar

from offbeat.encoders.base import Cells
from offbeat.encoders.series import SeriesSchema
from offbeat.errors import OffbeatError
from offbeat.io.table import Table
from offbeat.serve.lanes import Lane
from offbeat.stream import Stream

T = TypeVar("T")

MOST_GROUPS = 50_000  # besides those of training; each holds a window of readings
LONGEST_NAME = 1000  # characters, of a group that training did not have


@dataclass(eq=False)
class _Turn:
    """A request's place in the order of arrival."""

    small: bool
    groups: set[str] | None = None  # None stands for any
    known: asyncio.Event = field(default_factory=asyncio.Event)
    done: asyncio.Event = field(default_factory=asyncio.Event)

    async def wait_for(self, earlier: list["_Turn"]) -> None:
        """Return once each of the `earlier` turns is done, or turns out to have none of the same groups."""
        for other in reversed(earlier):  # by the time that the last is done, most others are
            await other.known.wait()
            if self.groups is None or other.groups is None or not self.groups.isdisjoint(other.groups):
                await other.done.wait()


class History:
    """Each group's rows enter in the order in which their requests arrived. Other groups' requests may overtake."""

    def __init__(self, stream: Stream, schema: SeriesSchema) -> None:
        self._stream = stream
        self._schema = schema
        self._turns: list[_Turn] = []
        self._new_groups = 0  # in the history, but not in training
        self._storing = Lock()

    @contextmanager
    def _turn(self, *, small: bool) -> Iterator[tuple[_Turn, list[_Turn]]]:
        """Join the queue. Gives the turn, and the earlier ones that are not done."""
        turn = _Turn(small)
        earlier = self._turns.copy()
        self._turns.append(turn)
        try:
            yield turn, earlier
        finally:
            self._turns.remove(turn)
            turn.known.set()
            turn.done.set()

    def _count_new(self, groups: Collection[str]) -> int:
        """Return how many of `groups` would be new, and refuse them if they do not fit."""
        new = [name for name in groups if name not in self._stream.tails and name not in self._schema.tails]
        if any(len(name) > LONGEST_NAME for name in new):
            raise OffbeatError(f"A group's name has more than {LONGEST_NAME:,} characters, the limit.")
        if self._new_groups + len(new) > MOST_GROUPS:
            raise OffbeatError(
                f"The request has {len(new):,} new group(s), and the history has room for "
                f"{MOST_GROUPS - self._new_groups:,} more: {MOST_GROUPS:,} is the limit, besides those of training. "
                "No row was taken. Send only known groups, or empty the history with DELETE /history."
            )
        return len(new)

    def _parse(self, read: Callable[[], Table]) -> tuple[Table, set[str]]:
        table = read()
        groups = self._stream.groups(table)
        self._count_new(groups)  # before the work, which is slow for many groups
        return table, groups

    def _take_in(self, table: Table) -> Cells:
        """Add the rows to the history: all, or none if they are refused."""
        draft = replace(self._stream, tails=ChainMap({}, self._stream.tails))
        cells = draft.read(table)
        tails = {name: replace(tail, frame=tail.frame.copy()) for name, tail in cells.line.tails.items()}  # not views
        with self._storing:
            self._new_groups += self._count_new(tails)
            self._stream.tails.update(tails)
        return cells

    async def add(self, read: Callable[[], Table], score: Callable[[Cells], T], lane: Lane) -> T:
        """Add the table that `read` gives, and then `score` it, which needs the history no more."""
        with self._turn(small=lane.is_smallest) as (turn, earlier):
            if turn.small and all(other.small for other in earlier):  # queueing costs less than sorting out groups
                await turn.wait_for(earlier)
                return await lane.run("score", lambda: score(self._take_in(read())))
            table, turn.groups = await lane.run("parse", lambda: self._parse(read))
            turn.known.set()
            await turn.wait_for(earlier)
            cells = await lane.run("history", lambda: self._take_in(table))
        return await lane.run("score", lambda: score(cells))

    async def forget(self) -> None:
        """Empty the history, after the requests that came before and ahead of those that come after."""
        with self._turn(small=False) as (turn, earlier):
            await turn.wait_for(earlier)
            self._stream.tails.clear()
            self._new_groups = 0
