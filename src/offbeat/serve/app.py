"""The routes, and the server."""

import asyncio
import json
import socket
import time
from collections.abc import Callable
from email.message import Message
from typing import Any

import polars as pl
import uvicorn
from fastapi import FastAPI, Request, Response
from starlette.requests import ClientDisconnect

from offbeat import __version__
from offbeat.errors import OffbeatError
from offbeat.model import Model
from offbeat.serve.description import operation
from offbeat.serve.guard import Guard, is_loopback
from offbeat.serve.metrics import Metrics
from offbeat.serve.scoring import Scoring, warm_up

MOST_BYTES = 16 << 20
SMALL = 16 << 10  # bytes of JSON that are parsed on the event loop


class _RefusalError(OffbeatError):
    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.status = status


async def _body(request: Request, most_bytes: int) -> bytes:
    """Reading stops at the limit, whatever length was declared."""
    parts, size = [], int(request.headers.get("content-length", 0))
    if size <= most_bytes:
        size = 0
        async for part in request.stream():
            parts.append(part)
            if (size := size + len(part)) > most_bytes:
                break
    if size > most_bytes:
        raise _RefusalError(413, f"The body has more than {most_bytes:,} bytes, the limit. Send fewer rows at a time.")
    return b"".join(parts)


async def _results(scoring: Scoring, content_type: str, body: bytes) -> pl.DataFrame:
    bodies, media = scoring.bodies, content_type.partition(";")[0].strip().lower()
    if not bodies.names:
        if media.startswith("image/") or media == "application/octet-stream":
            return await scoring.alone(lambda: bodies.of_picture(body))
        raise _RefusalError(
            415, "This model takes one picture file as the body, with a Content-Type such as image/png."
        )
    if media == "application/json":
        records = bodies.records(body) if len(body) < SMALL else await asyncio.to_thread(bodies.records, body)
        return await scoring.records(records) if records else pl.DataFrame(schema={"is_anomaly": pl.Boolean})
    if media in ("text/csv", "text/tab-separated-values"):
        header = Message()
        header["content-type"] = content_type
        return await scoring.alone(lambda: bodies.of_csv(body, {"encoding": header.get_content_charset()}))
    raise _RefusalError(415, "This model takes the Content-Type application/json or text/csv.")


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
        start, status = time.perf_counter(), 200
        try:
            results = await _results(scoring, request.headers.get("content-type", ""), await _body(request, most_bytes))
            metrics.scored(results)
            answer: Any = results.to_dicts()
        except (
            ValueError,
            RecursionError,
            ClientDisconnect,
            pl.exceptions.PolarsError,
            pl.exceptions.PanicException,
        ) as error:
            status, answer = getattr(error, "status", 422), {"detail": str(error)[:1000]}
        metrics.answered(status, time.perf_counter() - start)
        return Response(json.dumps(answer), status, media_type="application/json")

    @app.get("/health")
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

    if model.schema.kind == "series":

        @app.delete("/history", status_code=204)
        def forget() -> None:
            """Forget the rows so far, to replay earlier ones."""
            scoring.forget()

    return app


def run(model: Model, host: str, port: int, ready: Callable[[str], None], **options: Any) -> None:
    """Serve until stopped; `ready` gets the address. The other keywords are `create_app`'s."""
    if not (options.get("token") or is_loopback(host)):
        raise OffbeatError(
            f'Other computers could reach "{host}", so it needs a token. Set OFFBEAT_TOKEN to a long secret.'
        )
    app = create_app(model, **options)
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except OSError as error:
        raise OffbeatError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from error
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        warm_up(model)
        ready(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
        uvicorn.Server(uvicorn.Config(app, log_level="warning", server_header=False)).run([listener])
