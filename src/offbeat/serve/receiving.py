"""Reading a request's body within limits of size, time and memory."""

import asyncio
import time

from starlette.requests import ClientDisconnect, Request

from offbeat.serve.lanes import Ticket
from offbeat.serve.refusal import RefusalError

PATIENCE = 15.0  # seconds that a client may stall; longer suits bad networks, and lets idle clients hold more
LEAST_RATE = 500  # bytes a second, below which a body is a trickle
LONGEST_TRANSFER = 600  # seconds for a large body or answer; longer suits slow lines, but others wait for its memory


async def _next_part(request: Request, seconds: float) -> tuple[bytes, bool]:
    """Return the next bytes of the body, and whether more will follow."""
    try:
        async with asyncio.timeout(seconds):
            message = await request.receive()
    except TimeoutError:
        raise RefusalError(408, "The body stopped arriving, or came too slowly.", {"Connection": "close"}) from None
    if message["type"] == "http.disconnect":
        raise ClientDisconnect
    return message.get("body", b""), message.get("more_body", False)


async def read_body(request: Request, most_bytes: int, ticket: Ticket) -> bytes:
    """Return the body. Reading stops at `most_bytes`, whatever length was declared.

    The client has `PATIENCE` seconds in hand. Waiting for it uses them up, and each byte earns some back, so both
    silence and a trickle run out. The time that it waits for the service is free.
    """
    expected = int(request.headers.get("content-length", 0))
    parts: list[bytes] = []
    received = 0
    seconds_left = PATIENCE
    more = True
    while expected <= most_bytes:
        await ticket.hold(received, expected)
        if not more:
            return b"".join(parts)
        start = time.monotonic()
        part, more = await _next_part(request, seconds_left)
        waited = time.monotonic() - start
        parts.append(part)
        received += len(part)
        expected = max(expected, received)
        earned = len(part) / max(LEAST_RATE, expected / LONGEST_TRANSFER)
        seconds_left = min(seconds_left - waited + earned, PATIENCE)
    raise RefusalError(413, f"The body has more than {most_bytes:,} bytes, the limit. Send fewer rows at a time.")
