"""How much a request may send. A body is measured as it arrives, before anything parses it."""

import re
from collections.abc import Collection

import numpy as np
from starlette.types import Message, Receive

from app.arrays import Array
from app.errors import Overloaded, TooLarge
from app.settings import MEGABYTE, Settings

# A value of two bytes can take a hundred once it is parsed.
MOST_JSON_VALUES = 2**24
MOST_TENSOR_VALUES = 2**26
MOST_ROWS_ANSWERED = 2**22
# Bodies held in one process's memory may add up to this many of the largest.
MOST_BODIES_HELD = 4
SMALL_BODY_BYTES = 2**16

# These go to disk as they arrive.
_UPLOADS = "/v1/datasets"
# Past spaces, and the marks and zeros of the encodings that Python's own parser takes.
_FIRST_SIGN = re.compile(rb"[^\s\0\xef\xbb\xbf\xfe\xff]")
_JSON_OPENINGS = (b"{", b"[")
_BRACKET_TO_BRACE = ord("{") - ord("[")


def _json_values(content: bytes) -> int:
    """Each value follows a comma or an opening bracket. Those in strings count too."""
    codes = np.frombuffer(content, np.uint8)
    return int(np.count_nonzero((codes == ord(",")) | (codes | _BRACKET_TO_BRACE == ord("{"))))


def _check_json_values(count: int) -> None:
    if count > MOST_JSON_VALUES:
        raise TooLarge(
            f"The JSON has more than {MOST_JSON_VALUES:,} values. Send fewer rows at once, "
            "or send them as CSV, Parquet or Arrow."
        )


def check_json_size(content: bytes) -> None:
    """For what came packed inside a body."""
    if (sign := _FIRST_SIGN.search(content)) and sign[0] in _JSON_OPENINGS:
        _check_json_values(_json_values(content))


def check_rows(rows: int) -> None:
    if rows > MOST_ROWS_ANSWERED:
        raise TooLarge(
            f"One answer holds at most {MOST_ROWS_ANSWERED:,} rows, and this has {rows:,}. "
            "Send them in parts, or upload them for a `predict` job."
        )


def check_tensors(tensors: Collection[Array]) -> None:
    check_rows(max(map(len, tensors)))
    if sum(each.size for each in tensors) > MOST_TENSOR_VALUES:
        raise TooLarge(f"The inputs have over {MOST_TENSOR_VALUES:,} values. Send fewer rows.")


class Bodies:
    """The bodies that one process is receiving or working on."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.held_bytes = 0


class MeteredBody:
    """Stands in for `receive`. Call `release` once the request has ended."""

    def __init__(self, bodies: Bodies, path: str, receive: Receive) -> None:
        self._bodies, self._receive = bodies, receive
        self._in_memory = path != _UPLOADS
        self._setting = "max_request_bytes" if self._in_memory else "max_upload_bytes"
        self._limit: int = getattr(bodies.settings, self._setting)
        self._received = self._held = self._values = 0
        self._first_sign = b""

    def check_size(self, size: int) -> None:
        if size > self._limit:
            raise TooLarge(
                f"The body is over the limit of {self._limit / MEGABYTE:.4g} MB. "
                f"Send less at once, or raise FITSERVE_{self._setting.upper()}."
            )

    async def __call__(self) -> Message:
        message = await self._receive()
        if chunk := message.get("body"):
            self._received += len(chunk)
            self.check_size(self._received)
            if self._in_memory:
                self._hold(len(chunk))
                self._count_values(chunk)
        return message

    def release(self) -> None:
        self._bodies.held_bytes -= self._held

    def _hold(self, size: int) -> None:
        self._held += size
        self._bodies.held_bytes += size
        crowded = self._bodies.held_bytes > MOST_BODIES_HELD * self._limit
        if crowded and self._received > SMALL_BODY_BYTES:
            raise Overloaded("Too many large requests are under way. Try again in a moment.")

    def _count_values(self, chunk: bytes) -> None:
        if not self._first_sign and (sign := _FIRST_SIGN.search(chunk)):
            self._first_sign = sign[0]
        if self._first_sign in _JSON_OPENINGS:
            self._values += _json_values(chunk)
            _check_json_values(self._values)
