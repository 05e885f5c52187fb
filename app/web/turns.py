"""Reads that must be fresh for every request, shared by the requests that arrive together."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")


class OncePerTurn(dict[Key, Value]):
    """One read serves all that was ready to run before it, and so was sent before it.

    A request that arrives later is queued behind the call that forgets the answer. Used from the
    event loop only.
    """

    def __init__(self, read: Callable[[Key], Value]) -> None:
        self._read = read

    def __missing__(self, key: Key) -> Value:
        value = self[key] = self._read(key)
        asyncio.get_running_loop().call_soon(self.pop, key)
        return value
