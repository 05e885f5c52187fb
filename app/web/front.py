"""What stands before the router: limits on bodies, the hot routes, and safe headers."""

import gc
from collections.abc import Awaitable, Callable
from contextlib import suppress

from fastapi import FastAPI, Request, Response
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope, Send

from app.settings import Settings
from app.web.limits import SMALL_BODY_BYTES, Bodies, MeteredBody
from app.web.problems import problem_response

HotEndpoint = Callable[[str, Request], Awaitable[Response]]

_MODELS = "/v1/models"
# A plot or a download holds users' text, and may be opened as a page. Pages set their own policy.
_SAFE_HEADERS = {
    b"x-content-type-options": b"nosniff",
    b"content-security-policy": b"default-src 'none'; style-src 'unsafe-inline'; img-src data:; "
    b"frame-ancestors 'none'; sandbox allow-downloads",
}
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
        self._bodies = Bodies(settings)
        self._small_bytes = min(
            SMALL_BODY_BYTES, settings.max_request_bytes, settings.max_upload_bytes
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        scope["app"] = self._app
        headers, metered = dict(scope["headers"]), None
        try:
            size = int(headers.get(b"content-length", 0))
            if size > self._small_bytes or b"transfer-encoding" in headers:
                receive = metered = MeteredBody(self._bodies, scope["path"], receive)
                metered.check_size(size)
            model_path, _, action = scope["path"].rpartition("/")
            prefix, _, model = model_path.rpartition("/")
            if endpoint := _hot_endpoints.get((scope["method"], prefix, action)):
                scope["hot_route"] = f"{prefix}/{{model}}/{action}"
                response = await endpoint(model, _HotRequest(scope, receive))
            else:
                return await self._route(scope, headers, receive, send)
        except Exception as error:
            response = await problem_response(Request(scope), error)
        finally:
            if metered:
                metered.release()
        return await response(scope, receive, send)

    async def _route(
        self, scope: Scope, headers: dict[bytes, bytes], receive: Receive, send: Send
    ) -> None:
        # `curl -d` calls its JSON a form. Only a multipart body needs its declared type.
        if not headers.get(b"content-type", b"").startswith(b"multipart/"):
            scope["headers"] = list((headers | {b"content-type": b"application/json"}).items())

        def sending(message: Message) -> Awaitable[None]:
            if "status" in message:
                message["headers"] = list((_SAFE_HEADERS | dict(message["headers"])).items())
            return send(message)

        # Starlette raises again what it has answered, which would cost the caller its connection.
        with suppress(Exception):
            await self._app(scope, receive, sending)
