"""Results as the JSON of a response."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from offbeat.arrays import Bools

PIECE_ROWS = 500  # turned into JSON at a time; more saves calls, but holds the GIL for longer
MEDIA_TYPE = "application/json"


class _Streamed(StreamingResponse):
    """Calls `sent` when it is over, however it ends."""

    def __init__(self, pieces: Iterator[str], sent: Callable[[], None]) -> None:
        super().__init__(pieces, media_type=MEDIA_TYPE)
        self._sent = sent

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            self._sent()


def _pieces(results: pl.DataFrame) -> Iterator[str]:
    opening = "["
    for rows in results.iter_slices(PIECE_ROWS):
        yield opening + json.dumps(rows.to_dicts())[1:-1]
        opening = ", "
    yield "]"


@dataclass(frozen=True)
class Answer:
    """A request's results. Make it off the event loop, which then has nothing left to compute."""

    flags: Bools
    content: str | Iterator[str]  # a long one is made piece by piece, as fast as the client reads

    @classmethod
    def of(cls, results: pl.DataFrame) -> "Answer":
        """Return the answer that holds all of `results`."""
        flags = results.get_column("is_anomaly").to_numpy()
        if results.height > PIECE_ROWS:
            return cls(flags, _pieces(results))
        return cls(flags, json.dumps(results.to_dicts()))

    @classmethod
    def for_each_row(cls, results: pl.DataFrame) -> list["Answer"]:
        """Return an answer for each row of `results`."""
        flags = results.get_column("is_anomaly").to_numpy()
        return [cls(flags[at : at + 1], json.dumps([row])) for at, row in enumerate(results.to_dicts())]

    def response(self, sent: Callable[[], None]) -> Response:
        """Return the response. `sent` is called once the results need no more memory."""
        if not isinstance(self.content, str):
            return _Streamed(self.content, sent)
        sent()
        return Response(self.content, media_type=MEDIA_TYPE)


NO_ROWS = Answer(np.empty(0, bool), "[]")
