"""What every request passes first: who may call, how much they may send, and the hot routes."""

import gc
from collections.abc import Awaitable, Callable
from contextlib import suppress
from urllib.parse import urlsplit

from fastapi import FastAPI, Request, Response
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope, Send

from app.errors import Forbidden, TooLarge
from app.settings import MEGABYTE, Settings
from app.web.problems import problem_response

HotEndpoint = Callable[[str, Request], Awaitable[Response]]

_MODELS = "/v1/models"
_UPLOADS = "/v1/datasets"
_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "[::1]")
# More than the requests in flight hold, which die by themselves.
_OBJECTS_BETWEEN_COLLECTIONS = 20_000
_hot_endpoints: dict[tuple[str, str, str], HotEndpoint] = {}


def hot(method: str, action: str, prefix: str = _MODELS) -> Callable[[HotEndpoint], HotEndpoint]:
    """Call `{prefix}/{model}/{action}` directly: FastAPI's routing costs more than a prediction.

    The endpoint is still declared on a router, which documents it.
    """
    return lambda endpoint: _hot_endpoints.setdefault((method, prefix, action), endpoint)


class _HotRequest(Request):
    async def body(self) -> bytes:
        """As Starlette's, without its asynchronous generator, which the loop has to track."""
        if not hasattr(self, "_body"):
            chunks, more = [], True
            while more:
                message = await self.receive()
                if message["type"] == "http.disconnect":
                    raise ClientDisconnect
                chunks.append(message.get("body", b""))
                more = message.get("more_body", False)
            self._body = b"".join(chunks)
        return self._body


class Front:
    def __init__(self, app: FastAPI, settings: Settings) -> None:
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        self._app = app
        self._settings = settings
        names = [*_LOOPBACK_NAMES, settings.host, *settings.allowed_hosts.split(",")]
        self._hosts = {name.strip().lower().encode() for name in names if name.strip()}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        scope["app"] = self._app
        headers = dict(scope["headers"])
        try:
            self._check_caller(headers)
            receive = self._limited(scope["path"], headers, receive)
            model_path, _, action = scope["path"].rpartition("/")
            prefix, _, model = model_path.rpartition("/")
            endpoint = _hot_endpoints.get((scope["method"], prefix, action))
            if endpoint:
                scope["hot_route"] = f"{prefix}/{{model}}/{action}"
            response = await endpoint(model, _HotRequest(scope, receive)) if endpoint else None
        except Exception as error:
            response = await problem_response(Request(scope), error)
        if response:
            return await response(scope, receive, send)
        # `curl -d` calls its JSON a form. Only a multipart body needs its declared type.
        if not headers.get(b"content-type", b"").startswith(b"multipart/"):
            scope["headers"] = list((headers | {b"content-type": b"application/json"}).items())
        # Starlette raises again what it has answered, which would cost the caller its connection.
        with suppress(Exception):
            await self._app(scope, receive, send)
        return None

    def _check_caller(self, headers: dict[bytes, bytes]) -> None:
        """Keeps out web pages, which can aim the user's browser at a loopback port."""
        host = headers.get(b"host", b"").lower()
        if host not in self._hosts and host.rpartition(b":")[0] not in self._hosts:
            raise Forbidden(
                "This service does not answer to that Host. Use localhost, "
                "or list the name in FITSERVE_ALLOWED_HOSTS."
            )
        if b"origin" in headers and urlsplit(headers[b"origin"].lower()).netloc != host:
            raise Forbidden(
                "Pages of other sites may not call this service. Call it from a server."
            )

    def _limited(self, path: str, headers: dict[bytes, bytes], receive: Receive) -> Receive:
        setting = "max_upload_bytes" if path == _UPLOADS else "max_request_bytes"
        limit = getattr(self._settings, setting)
        if b"content-length" in headers:
            if int(headers[b"content-length"]) > limit:
                raise _too_large(setting, limit)
            return receive
        received = 0

        async def counting() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > limit:
                raise _too_large(setting, limit)
            return message

        return counting


def _too_large(setting: str, limit: int) -> TooLarge:
    return TooLarge(
        f"The body is over the limit of {limit / MEGABYTE:.4g} MB. "
        f"Send less at once, or raise FITSERVE_{setting.upper()}."
    )
