"""Scoring for many clients at once: lone rows that arrive together are scored together."""

import asyncio
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from threading import Lock

import numpy as np
import polars as pl

from offbeat.deciding import Rule
from offbeat.encoders.pictures import PictureSchema
from offbeat.errors import OffbeatError
from offbeat.io.read import Data
from offbeat.io.table import Table
from offbeat.model import Model
from offbeat.serve.bodies import Bodies, Record

MOST_TOGETHER, MOST_GROUPS = 512, 50_000
Waiting = list[tuple[Record, "asyncio.Future[pl.DataFrame]"]]


def warm_up(model: Model) -> None:
    """Load weights and compile kernels before the first request, by scoring and explaining a blank item."""
    if model.schema.kind == "outputs":
        return
    blank: Data = pl.DataFrame(dict.fromkeys(model.schema.names), dict.fromkeys(model.schema.names, pl.String))
    if isinstance(model.schema, PictureSchema):
        blank = np.zeros((1, 8, 8, model.schema.channels))
    cells = model.schema.read(model.read(blank))
    model.detection(cells, model.assess(cells), Rule.of(model), explained=np.zeros(1, np.int64))


class Scoring:
    """A series has one history for the whole service, so its requests are taken one at a time."""

    def __init__(self, model: Model, rate: float | None) -> None:
        self.model, self.rate, self.bodies, self.stream = model, rate, Bodies(model), model.stream(rate)
        self._in_turn = Lock()
        self._quick, self._slow = ThreadPoolExecutor(1), ThreadPoolExecutor(1 if model.schema.kind == "series" else 2)
        self._waiting: dict[Hashable, Waiting] = {}
        self._worker: asyncio.Task[None] | None = None

    def forget(self) -> None:
        """Drop a series' history."""
        with self._in_turn:
            self.stream = self.model.stream(self.rate)

    def _results(self, table: Table) -> pl.DataFrame:
        if self.model.schema.kind == "series":
            with self._in_turn:
                if len(self.stream.tails) > MOST_GROUPS:
                    raise OffbeatError(f"The history holds {MOST_GROUPS:,} groups, the limit. Send DELETE /history.")
                return self.stream.examine(table).results
        found = self.stream.examine(table)
        if table.pictures is not None and found.cells.problems:
            raise OffbeatError(f"The picture is unreadable: {found.cells.problems[0]}.")
        return found.results

    async def alone(self, read: Callable[[], Table]) -> pl.DataFrame:
        """The results for a table, which is read off the event loop too."""
        return await asyncio.get_running_loop().run_in_executor(self._slow, lambda: self._results(read()))

    async def records(self, records: list[Record]) -> pl.DataFrame:
        """The results for JSON records."""
        if self.model.schema.kind == "series" or (likeness := self.bodies.likeness(records)) is None:
            return await self.alone(lambda: self.bodies.of_records(records))
        future: asyncio.Future[pl.DataFrame] = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(likeness, []).append((records[0], future))
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._drain())
        return await future

    async def _drain(self) -> None:
        while self._waiting:
            waiting = self._waiting.pop(next(iter(self._waiting)))
            for start in range(0, len(waiting), MOST_TOGETHER):
                await self._together(waiting[start : start + MOST_TOGETHER])

    async def _together(self, waiting: Waiting) -> None:
        def work() -> pl.DataFrame:
            return self._results(self.bodies.of_records([record for record, _ in waiting]))

        try:
            results = await asyncio.get_running_loop().run_in_executor(self._quick, work)
        except (Exception, pl.exceptions.PanicException) as error:  # it must reach only the client that caused it
            if len(waiting) == 1 and not waiting[0][1].done():
                waiting[0][1].set_exception(error)
            for one in waiting if len(waiting) > 1 else []:
                await self._together([one])
            return
        for row, (_, future) in enumerate(waiting):
            if not future.done():  # the client may have left
                future.set_result(results.slice(row, 1))
