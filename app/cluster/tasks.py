"""What runs on a Dask worker.

Arguments and results are pickled here and not by Dask, which would look inside them. They pass
only between the service's own processes, and nothing stored or sent by a user is unpickled.
"""

import ctypes
import pickle
from dataclasses import dataclass
from functools import cache, reduce
from pathlib import Path
from typing import Any

from distributed import get_worker

from app.ml.data import Shard, Step, add_partials
from app.ml.room import Room
from app.ml.threads import use_one_blas_thread
from app.tables.limits import usable_bytes

# Dask starts to spill at 0.7 of a worker's memory, and shards under way need some too.
_KEPT_SHARE = 0.45
# glibc's M_TRIM_THRESHOLD and M_MMAP_THRESHOLD, at the most that it would raise them to by itself.
_MALLOC_SETTINGS = {-1: 2**26, -3: 2**25}


@dataclass(frozen=True)
class Group:
    """One thread's shards. Their blocks live for as long as Dask keeps this result."""

    shards: list[Shard]


@cache
def room() -> Room:
    worker = get_worker()
    size = _KEPT_SHARE * (worker.memory_manager.memory_limit or usable_bytes())
    return Room(size, Path(worker.local_directory))


@cache
def _set_up() -> None:
    """Dask has glibc give back every freed block, so each step would fault in its memory anew."""
    use_one_blas_thread()
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        for setting, size in _MALLOC_SETTINGS.items():
            mallopt(setting, size)


def adopt(message: bytes, parents: Group | None) -> Group:
    shards = []
    for shard, keep, parent in pickle.loads(message):
        shard.room = room() if keep else None
        shard.parent = parents.shards[parent] if parents else None
        shards.append(shard)
    return Group(shards)


def run_step(message: bytes, group: Group, places: list[int]) -> bytes:
    _set_up()
    step: Step = pickle.loads(message)
    partials = (step(group.shards[place].block()) for place in places)
    return pack([reduce(add_partials, partials)] if step.summed else list(partials))


def run_each(message: bytes) -> bytes:
    _set_up()
    work, items = pickle.loads(message)
    return pack([work(item) for item in items])


def pack(value: Any) -> bytes:
    return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
