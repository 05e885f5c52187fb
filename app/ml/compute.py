"""Where a job's passes over its rows run. This is one machine; `app.cluster` has the other kind."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from math import inf
from typing import Any, ClassVar, TypeVar

from app.ml.data import Shard, Step, on_threads
from app.ml.room import Room
from app.ml.threads import CORES, parallel

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(eq=False)
class Compute:
    name: ClassVar[str] = "local"

    room: Room = field(default_factory=lambda: Room(inf))
    # The most shards under way, as each takes memory that `room` does not count.
    at_once: int | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """Work that is sent away whole stays on the worker that it reaches."""
        return Compute, ()

    @property
    def threads(self) -> int:
        return min(self.at_once or CORES, CORES)

    def local(self) -> "Compute":
        """For work that cannot leave this process."""
        return self

    def run(self, step: Step, shards: Sequence[Shard]) -> Iterator[Any]:
        """An executor for `Data`."""
        return on_threads(step, shards, self.at_once)

    def each(self, work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """Results in the order of the items, for work that keeps nothing between calls."""
        return parallel(work, items, self.at_once)
