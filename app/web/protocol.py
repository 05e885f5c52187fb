"""uvicorn's quick HTTP protocol, with a limit on headers and one packet for a short answer."""

import asyncio
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MOST_HEADER_BYTES = 2**16


class _PairedWrites:
    """Holds a write back until the next, or the end of the event loop's turn.

    uvicorn writes a head and its body apart, and each write costs as much as a prediction.
    """

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport, self._loop = transport, loop
        self._held: list[bytes] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        self._held.append(data)
        if len(self._held) == 1:
            self._loop.call_soon(self._flush)
        else:
            self._flush()

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        held, self._held = self._held, []
        if held and not self._transport.is_closing():
            self._transport.writelines(held)


class HttpProtocol(HttpToolsProtocol):
    _pending_bytes = 0  # since a request ended, or some of its body was handed on

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.transport = cast(asyncio.Transport, _PairedWrites(transport, self.loop))

    def data_received(self, data: bytes) -> None:
        """The parser would keep headers of any length, before anyone is asked for a key."""
        self._pending_bytes += len(data)
        super().data_received(data)
        if self._pending_bytes > MOST_HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The URL and headers are over {MOST_HEADER_BYTES:,} bytes.")

    def eof_received(self) -> bool:  # type: ignore[override]
        """A client may stop sending after a whole request, as `nc` does, and await the answer."""
        cycle = self.cycle
        if cycle and not cycle.more_body and not cycle.response_started:
            cycle.keep_alive = False
        else:
            self.transport.close()
        return True

    def on_body(self, body: bytes) -> None:
        self._pending_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._pending_bytes = 0
        super().on_message_complete()
