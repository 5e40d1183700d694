"""The routes."""

import json
import time
from email.message import Message
from typing import Any

import polars as pl
from fastapi import FastAPI, Request, Response
from starlette.requests import ClientDisconnect

from offbeat import __version__
from offbeat.errors import OffbeatError
from offbeat.forking import claim_polars
from offbeat.model import Model
from offbeat.serve.answers import MEDIA_TYPE, Answer
from offbeat.serve.description import operation
from offbeat.serve.guard import HEALTH, Guard
from offbeat.serve.lanes import Ticket
from offbeat.serve.metrics import Metrics
from offbeat.serve.receiving import read_body
from offbeat.serve.refusal import RefusalError
from offbeat.serve.scoring import Scoring

MOST_BYTES = 16 << 20
_BAD_REQUESTS = (ValueError, RecursionError, ClientDisconnect, pl.exceptions.PolarsError, pl.exceptions.PanicException)


async def _answer(scoring: Scoring, content_type: str, body: bytes) -> Answer:
    try:
        claim_polars()
    except OffbeatError as error:  # the server forked its workers too late
        raise RefusalError(500, str(error)) from error
    bodies = scoring.bodies
    media = content_type.partition(";")[0].strip().lower()
    if not bodies.names:
        if media.startswith("image/") or media == "application/octet-stream":
            return await scoring.of_table(lambda: bodies.of_picture(body), len(body))
        raise RefusalError(415, "This model takes one picture file as the body, with a Content-Type such as image/png.")
    if media == "application/json":
        return await scoring.of_json(body)
    if media in ("text/csv", "text/tab-separated-values"):
        header = Message()
        header["content-type"] = content_type
        encoding = header.get_content_charset()
        return await scoring.of_table(lambda: bodies.of_csv(body, {"encoding": encoding}), len(body))
    raise RefusalError(415, "This model takes the Content-Type application/json or text/csv.")


def _refused(error: BaseException) -> Response:
    content = json.dumps({"detail": str(error)[:1000]})
    if isinstance(error, RefusalError):
        return Response(content, error.status, error.headers, MEDIA_TYPE)
    return Response(content, 422, media_type=MEDIA_TYPE)


def create_app(
    model: Model, *, token: str | None = None, false_alarm_rate: float | None = None, most_bytes: int = MOST_BYTES
) -> FastAPI:
    """The service, for any ASGI server. Without a `token`, it answers only requests addressed to this computer."""
    app = FastAPI(title="Offbeat", version=__version__, summary=repr(model)[1:-1], redoc_url=None)
    app.add_middleware(Guard, token=token)
    scoring = Scoring(model, false_alarm_rate)
    metrics = Metrics(model.calibration.promised(false_alarm_rate or model.false_alarm_rate))

    @app.post("/detect", openapi_extra=operation(model, most_bytes))
    async def detect(request: Request) -> Response:
        """Flag the items that differ from normal, with reasons."""
        start = time.perf_counter()
        ticket = Ticket(scoring.lanes)
        try:
            body = await read_body(request, most_bytes, ticket)
            answer = await _answer(scoring, request.headers.get("content-type", ""), body)
        except BaseException as error:
            ticket.release()
            if not isinstance(error, _BAD_REQUESTS):
                raise
            response = _refused(error)
        else:
            metrics.scored(answer.flags)
            response = answer.response(sent=ticket.release)
        metrics.answered(response.status_code, time.perf_counter() - start)
        return response

    @app.get(HEALTH)
    async def health() -> dict[str, str]:
        """Answers once the model is loaded. It needs no token."""
        return {"status": "ok"}

    @app.get("/model")
    async def about() -> dict[str, Any]:
        """What `offbeat info` says, less the notices of training, which may name its files."""
        return {key: value for key, value in model.info().items() if key != "notices"}

    @app.get("/metrics", response_class=Response)
    async def figures() -> Response:
        """For Prometheus, with the live alarm rate."""
        return Response(metrics.text(), media_type="text/plain; version=0.0.4")

    history = scoring.history
    if history is not None:

        @app.delete("/history", status_code=204)
        async def forget() -> None:
            """Forget the rows so far, to replay earlier ones."""
            await history.forget()

    return app
