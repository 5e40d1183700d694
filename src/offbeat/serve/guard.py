"""Who may use the service."""

import hmac
import ipaddress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.routing import Match, Route
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

HEALTH = "/health"


def is_loopback(host: str) -> bool:
    """Whether only this computer can reach that address."""
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class Guard:
    """With a token, all but /health needs it. Without, requests must be addressed to this computer by name too,
    or else a web page could reach the service through a name of its own."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self.app, self.token = app, token
        self._health = Route(HEALTH, JSONResponse({}))

    def _is_health(self, scope: Scope) -> bool:
        """Match the path as the router will, which takes off the prefix of a proxy or of an enclosing app."""
        return scope["path"].endswith(HEALTH) and self._health.matches(scope)[0] is not Match.NONE

    def _refusal(self, headers: Headers) -> JSONResponse | None:
        if self.token:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if scheme.lower() == "bearer" and hmac.compare_digest(given.strip().encode("latin-1"), self.token.encode()):
                return None
            detail = 'Send the token in the header "Authorization: Bearer TOKEN".'
            return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})
        try:
            if is_loopback(urlsplit("//" + headers.get("host", "localhost")).hostname or ""):
                return None
        except ValueError:
            pass
        return JSONResponse(
            {"detail": "Without a token, the Host header must be localhost or a loopback address."}, 403
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_open = scope["type"] == "lifespan" or self._is_health(scope)
        refusal = None if is_open else self._refusal(Headers(scope=scope))
        if refusal is None:
            await self.app(scope, receive, send)
        elif scope["type"] == "websocket":
            await WebSocketClose()(scope, receive, send)
        else:
            await refusal(scope, receive, send)
