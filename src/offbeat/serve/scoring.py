"""Scoring for many clients at once: lone rows that arrive together are scored together."""

import asyncio
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl

from offbeat.deciding import Rule
from offbeat.encoders.base import Cells
from offbeat.encoders.pictures import PictureSchema
from offbeat.encoders.series import SeriesSchema
from offbeat.errors import OffbeatError
from offbeat.io.read import Data
from offbeat.io.table import Table
from offbeat.model import Model
from offbeat.serve.answers import NO_ROWS, Answer
from offbeat.serve.bodies import Bodies, NoRecordsError, Record
from offbeat.serve.history import History
from offbeat.serve.lanes import Lanes

MOST_TOGETHER = 512  # lone rows in a batch; more raises throughput, and the wait of the first
SMALL = 16 << 10  # bytes of JSON that are parsed on the event loop, which saves a thread's turn but stops the loop
Waiting = list[tuple[Record, "asyncio.Future[Answer]"]]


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
    """Turns bodies into answers, off the event loop."""

    def __init__(self, model: Model, rate: float | None) -> None:
        self.bodies = Bodies(model)
        self.lanes = Lanes()
        self._stream = model.stream(rate)
        self.history = History(self._stream, model.schema) if isinstance(model.schema, SeriesSchema) else None
        self._batch_thread = ThreadPoolExecutor(1)
        self._waiting: dict[Hashable, Waiting] = {}
        self._worker: asyncio.Task[None] | None = None

    def _results(self, cells: Cells) -> pl.DataFrame:
        results = self._stream.results(cells)
        if cells.table.pictures is not None and cells.problems:
            raise OffbeatError(f"The picture is unreadable: {cells.problems[0]}.")
        return results

    def _answer(self, cells: Cells) -> Answer:
        return Answer.of(self._results(cells))

    async def of_table(self, read: Callable[[], Table], size: int) -> Answer:
        """Answer a body of `size` bytes, whose table `read` gives."""
        lane = self.lanes.of_size(size)
        if self.history is not None:
            return await self.history.add(read, self._answer, lane)
        return await lane.run("score", lambda: self._answer(self._stream.read(read())))

    async def of_json(self, body: bytes) -> Answer:
        """Answer a body of JSON records."""
        try:
            if len(body) < SMALL and self.history is None:
                return await self._of_records(self.bodies.records(body), len(body))
            return await self.of_table(lambda: self.bodies.of_records(self.bodies.records(body)), len(body))
        except NoRecordsError:
            return NO_ROWS

    async def _of_records(self, records: list[Record], size: int) -> Answer:
        likeness = self.bodies.likeness(records)
        if likeness is None:
            return await self.of_table(lambda: self.bodies.of_records(records), size)
        future: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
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
        def work() -> list[Answer]:
            table = self.bodies.of_records([record for record, _ in waiting])
            return Answer.for_each_row(self._results(self._stream.read(table)))

        try:
            answers = await asyncio.get_running_loop().run_in_executor(self._batch_thread, work)
        except (Exception, pl.exceptions.PanicException) as error:  # it must reach only the client that caused it
            if len(waiting) == 1 and not waiting[0][1].done():
                waiting[0][1].set_exception(error)
            for one in waiting if len(waiting) > 1 else []:
                await self._together([one])
            return
        for (_, future), answer in zip(waiting, answers, strict=True):
            if not future.done():  # the client may have left
                future.set_result(answer)
