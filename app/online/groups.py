"""Group commit: requests that arrive during one sync of the disk share the next."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterator, Sized
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

from app.errors import DiskFull, FitserveError, Overloaded, Unavailable

Work = TypeVar("Work")
Commit = Callable[[str, list[Work]], list[Any]]

_LARGEST_GROUP = 512
_BYTES_PER_PLACE = 2**18
_MOST_GATHERING_SECONDS = 0.003
# Of the event loop: to write the last answers, to read the next requests, and to run them.
_TURNS_TO_ARRIVE = 3


class Door:
    """Bounds what waits in this process. A large body takes several places."""

    def __init__(self, places: int) -> None:
        self._places = places
        self._taken = 0

    @contextmanager
    def admit(self, body_bytes: int) -> Iterator[None]:
        wanted = 1 + body_bytes // _BYTES_PER_PLACE
        if self._taken and self._taken + wanted > self._places:
            raise Overloaded(
                "Too many updates are waiting, and this one was not learned. Send it again after "
                "Retry-After, and put more rows in each request."
            )
        self._taken += wanted
        try:
            yield
        finally:
            self._taken -= wanted


class Groups(Generic[Work]):
    """`commit` runs on a thread. It does all of a lane's works and gives their answers, or none."""

    def __init__(self, commit: Commit[Work]) -> None:
        self._commit = commit
        self._lanes: dict[str, deque[tuple[Work, asyncio.Future[Any]]]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def submit(self, lane: str, work: Work) -> asyncio.Future[Any]:
        loop = asyncio.get_running_loop()
        if lane not in self._lanes:
            self._lanes[lane] = deque()
            task = loop.create_task(self._drain(lane))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        answer = loop.create_future()
        self._lanes[lane].append((work, answer))
        return answer

    async def _drain(self, lane: str) -> None:
        waiting = self._lanes[lane]
        while waiting:
            await _gather(waiting)
            group = [waiting.popleft() for _ in range(min(len(waiting), _LARGEST_GROUP))]
            works = [work for work, _ in group]
            results = await asyncio.to_thread(commit_apart, self._commit, lane, works)
            for (_, answer), result in zip(group, results, strict=True):
                if not answer.cancelled():
                    failed = isinstance(result, Exception)
                    (answer.set_exception if failed else answer.set_result)(result)
        del self._lanes[lane]


async def _gather(waiting: Sized) -> None:
    """Let in the requests that are still coming: a commit costs as much as many of them."""
    deadline, idle_turns = time.monotonic() + _MOST_GATHERING_SECONDS, 0
    while idle_turns < _TURNS_TO_ARRIVE and time.monotonic() < deadline:
        count = len(waiting)
        await asyncio.sleep(0)
        idle_turns = idle_turns + 1 if len(waiting) == count else 0


def is_refusal(error: object) -> bool:
    """Not so for a lost connection, whose commit may even have landed."""
    return isinstance(error, FitserveError) and not isinstance(error, Unavailable | DiskFull)


def commit_apart(commit: Commit[Work], lane: str, works: list[Work]) -> list[Any]:
    """Each work's answer or error. A refused group is halved until the faulty one is alone."""
    try:
        return commit(lane, works)
    except Exception as error:
        if len(works) == 1 or not is_refusal(error):
            return [error] * len(works)
    half = len(works) // 2
    return commit_apart(commit, lane, works[:half]) + commit_apart(commit, lane, works[half:])
