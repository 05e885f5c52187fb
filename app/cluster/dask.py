"""Map-reduce on Dask: each worker thread gets a run of shards, and then one task a round."""

import pickle
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, ClassVar, NamedTuple
from weakref import WeakKeyDictionary

from distributed import Future

from app.cluster import tasks
from app.cluster.connection import Connection, WorkerLost
from app.cluster.files import StoredRecipe
from app.errors import Unavailable
from app.ml.compute import Compute, Item, Result
from app.ml.data import FromArrays, Shard, Step
from app.storage.blobs import Blobs

# A task that kills its worker would go on to kill them all.
_MOST_LOSSES_IN_A_ROUND = 3


class _Place(NamedTuple):
    slot: int
    worker: str
    group: Future[Any]
    position: int


class Cluster(Compute):
    """A slot is a worker thread at the start. Slots outlive workers, so sums keep their order."""

    name: ClassVar[str] = "cluster"

    def __init__(
        self, connection: Connection, workers: dict[str, int], blobs: Blobs, local: Compute
    ) -> None:
        super().__init__(local.room, local.at_once)
        self._connection, self._blobs, self._local = connection, blobs, local
        self._slots = _threads_of(workers)
        # A group is freed on its worker once the driver has dropped its shards.
        self._places: WeakKeyDictionary[Shard, _Place] = WeakKeyDictionary()
        self._written: list[str] = []
        self._lock = threading.Lock()

    @property
    def threads(self) -> int:
        return len(self._slots)

    def local(self) -> Compute:
        return self._local

    def delete_files(self) -> None:
        for key in self._written:
            self._blobs.delete(key)

    def run(self, step: Step, shards: Sequence[Shard]) -> Iterator[Any]:
        message = tasks.pack(step)

        def send() -> Iterator[tuple[str, Future[Any]]]:
            for (_, worker, group), places in groupby(self._placed(shards), lambda at: at[:3]):
                arguments = message, group, [place.position for place in places]
                yield worker, self._connection.submit(worker, tasks.run_step, *arguments)

        return (partial for partials in self._round(send) for partial in partials)

    def each(self, work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        count = min(len(items), self.threads)

        def send() -> Iterator[tuple[str, Future[Any]]]:
            for slot, worker in enumerate(self._slots[:count]):
                message = tasks.pack((work, items[slot::count]))
                yield worker, self._connection.submit(worker, tasks.run_each, message)

        dealt = self._round(send)
        return (dealt[index % count][index // count] for index in range(len(items)))

    def _round(self, send: Callable[[], Iterator[tuple[str, Future[Any]]]]) -> list[list[Any]]:
        for _ in range(_MOST_LOSSES_IN_A_ROUND + 1):
            with self._lock:
                sent = list(send())
            workers, futures = {worker for worker, _ in sent}, [future for _, future in sent]
            try:
                return list(map(pickle.loads, self._connection.results(futures, workers)))
            except WorkerLost:
                self._replace_lost_workers()
        raise Unavailable(
            "Dask workers keep dying on this job. See their logs: they may need more memory."
        )

    def _replace_lost_workers(self) -> None:
        alive = self._connection.awaited_workers()
        with self._lock:
            for slot, worker in enumerate(self._slots):
                if worker not in alive:
                    self._slots[slot] = min(alive, key=lambda at: self._slots.count(at) / alive[at])

    def _placed(self, shards: Sequence[Shard]) -> list[_Place]:
        """Sends the recipes that no living worker has. A shard goes where its parent is."""
        missing = [index for index, shard in enumerate(shards) if not self._is_placed(shard)]
        parents = [shard.parent for shard in shards if shard.parent]
        homes = self._placed(parents) if missing and parents else []

        def home(index: int) -> tuple[int, Future[Any] | None]:
            if homes:
                return homes[index].slot, homes[index].group
            return index * min(self.threads, len(shards)) // len(shards), None

        for (slot, above), members in groupby(missing, home):
            indices, worker = list(members), self._slots[slot]
            recipes = [
                (*self._portable(shards[at]), homes and homes[at].position) for at in indices
            ]
            group = self._connection.submit(worker, tasks.adopt, tasks.pack(recipes), above)
            for position, index in enumerate(indices):
                self._places[shards[index]] = _Place(slot, worker, group, position)
        return [self._places[shard] for shard in shards]

    def _is_placed(self, shard: Shard) -> bool:
        place = self._places.get(shard)
        return place is not None and place.worker == self._slots[place.slot]

    def _portable(self, shard: Shard) -> tuple[Shard, bool]:
        """And whether a worker should keep it, as far as it has room."""
        if not isinstance(shard.make, FromArrays):
            return replace(shard, parent=None), bool(shard.room)
        make = StoredRecipe.of(shard.make, self._blobs)
        self._written.append(make.file.key)
        return replace(shard, make=make, size=sum(part.size for part in make.parts)), True


def _threads_of(workers: dict[str, int]) -> list[str]:
    """Every worker's first thread comes first, so that a few shards reach many machines."""
    most = max(workers.values())
    return [
        worker for thread in range(most) for worker in sorted(workers) if thread < workers[worker]
    ]
