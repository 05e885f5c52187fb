"""uvicorn's quick HTTP parser keeps headers of any length, before anyone is asked for a key."""

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MOST_HEADER_BYTES = 2**16


class BoundedHeaders(HttpToolsProtocol):
    _pending_bytes = 0  # since a request ended, or some of its body was handed on

    def data_received(self, data: bytes) -> None:
        self._pending_bytes += len(data)
        super().data_received(data)
        if self._pending_bytes > MOST_HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The URL and headers are over {MOST_HEADER_BYTES:,} bytes.")

    def on_body(self, body: bytes) -> None:
        self._pending_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._pending_bytes = 0
        super().on_message_complete()
