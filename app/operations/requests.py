"""Gives each request an id, counts it and logs it, by its route and never by its path."""

import itertools
import logging
import re
import secrets
from collections.abc import Awaitable
from time import perf_counter

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.operations.counts import RequestCounts
from app.operations.logs import log, logger, request_id

_HEADER = b"x-request-id"
_PLAIN_ID = re.compile(rb"[\w.:=-]{1,128}")
_PROBES = ("/health", "/metrics", "/v2/health")
# By nginx's convention, for a caller who left before any answer.
_NO_ANSWER = 499


class Observed:
    """This runs for every one-row prediction, so it does as little as it can."""

    def __init__(self, app: ASGIApp, counts: RequestCounts) -> None:
        self._app, self._counts = app, counts
        self._ids = map(f"{secrets.token_hex(6)}-%d".encode().__mod__, itertools.count(1))
        self._logs_all = logger.isEnabledFor(logging.DEBUG)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started, status = perf_counter(), _NO_ANSWER
        for name, value in scope["headers"]:
            if name == _HEADER and _PLAIN_ID.fullmatch(value):
                own_id = value
                break
        else:
            own_id = next(self._ids)
        request_id.set(own_id)

        def sending(message: Message) -> Awaitable[None]:
            nonlocal status
            if "status" in message:
                status = message["status"]
                message["headers"] = [*message["headers"], (_HEADER, own_id)]
            return send(message)

        try:
            await self._app(scope, receive, sending)
        except Exception:
            # Starlette raises again what has been answered, and so logged, already.
            if status < 400 or status == _NO_ANSWER:
                logger.exception("An answer broke off")
        seconds, hot_route = perf_counter() - started, scope.get("hot_route")
        route = hot_route or getattr(scope.get("route"), "path", "unmatched")
        self._counts.add(scope["method"], route, status, seconds)
        if not hot_route or status >= 400 or self._logs_all:
            _log_request(scope["method"], route, status, seconds)


def _log_request(method: str, route: str, status: int, seconds: float) -> None:
    level = logging.DEBUG if status < 400 and route.startswith(_PROBES) else logging.INFO
    level = logging.ERROR if status >= 500 else level
    log(level, "Request", method=method, route=route, status=status, seconds=round(seconds, 6))
