"""The server: Uvicorn, with the limits on time that it lacks."""

import asyncio
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send

from offbeat.errors import OffbeatError
from offbeat.model import Model
from offbeat.serve.app import create_app
from offbeat.serve.guard import is_loopback
from offbeat.serve.receiving import LONGEST_TRANSFER, PATIENCE
from offbeat.serve.scoring import warm_up

if TYPE_CHECKING:
    from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol as HttpProtocol
else:
    from uvicorn.protocols.http.auto import AutoHTTPProtocol as HttpProtocol

GRACE = 6  # seconds for requests to finish after a signal; supervisors commonly kill a process after ten
CHECK_SECONDS = 0.5  # between looks at a connection; less makes the limits more exact, and idle connections dearer
MOST_HEADER_BYTES = 1 << 20
MOST_UNSENT = 128 << 10  # bytes in the system's send buffer. With its usual megabytes, slow reading looks like none


class _Connection(HttpProtocol):
    """Cuts off a client that stalls in its headers or does not read its answer. `read_body` times the body."""

    _header_bytes: int | None = None  # None except while headers are arriving
    _checked_cycle: object = None  # Uvicorn's object for a request and its answer
    _has_sent = False  # since the last check
    _stalled_seconds = 0.0
    _sending_seconds = 0.0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        transport.set_write_buffer_limits(0)  # so that `resume_writing` tells of each piece that has gone
        with suppress(AttributeError, OSError):  # not every system has the option
            transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, MOST_UNSENT)
        self._check_later()

    def connection_lost(self, exc: Exception | None) -> None:
        self._next_check.cancel()
        super().connection_lost(exc)

    def on_message_begin(self) -> None:
        self._header_bytes = 0
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._header_bytes = None
        super().on_headers_complete()

    def data_received(self, data: Any) -> None:
        super().data_received(data)
        if self._header_bytes is not None:
            self._header_bytes += len(data)
            if self._header_bytes > MOST_HEADER_BYTES:
                self.transport.abort()

    def resume_writing(self) -> None:
        self._has_sent = True
        super().resume_writing()

    def shutdown(self) -> None:
        super().shutdown()
        self.loop.call_later(GRACE, self.transport.abort)

    def _check_later(self) -> None:
        self._next_check = self.loop.call_later(CHECK_SECONDS, self._check)

    def _check(self) -> None:
        if self.cycle is not self._checked_cycle:  # the headers of another request have come
            self._checked_cycle = self.cycle
            self._stalled_seconds = self._sending_seconds = 0.0
        answering = self.cycle is not None and not self.cycle.response_complete
        sending = self.transport.get_write_buffer_size() > 0
        stalled = not self._has_sent and (sending or not answering)
        self._has_sent = False
        self._stalled_seconds = self._stalled_seconds + CHECK_SECONDS if stalled else 0.0
        self._sending_seconds += CHECK_SECONDS if sending else 0.0
        if self._stalled_seconds >= PATIENCE or self._sending_seconds >= LONGEST_TRANSFER:
            self.transport.abort()
        else:
            self._check_later()


def _ending_quietly(app: ASGIApp) -> ASGIApp:
    """Keep Uvicorn from logging a traceback for each request that it cancels as it stops."""

    async def quiet_app(scope: Scope, receive: Receive, send: Send) -> None:
        with suppress(asyncio.CancelledError):
            await app(scope, receive, send)

    return quiet_app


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
        config = uvicorn.Config(
            _ending_quietly(app),
            http=_Connection,
            lifespan="off",
            log_level="warning",
            server_header=False,
            timeout_graceful_shutdown=GRACE + 1,  # by then every connection has been cut
        )
        uvicorn.Server(config).run([listener])
