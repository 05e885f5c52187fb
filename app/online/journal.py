"""A version's state in memory, kept in step with its journal on disk.

The database is the only truth. Any process replays what it has missed by sequence number, so no
process owns a model.
"""

import gc
import threading
from collections import OrderedDict
from functools import cache

from app.ml.online.blueprint import Blueprint
from app.ml.online.model import LiveModel
from app.ml.online.scoring import Scorer
from app.ml.online.state import Delta, State
from app.ml.stored import load
from app.models.readers import refuse_reader
from app.models.references import Version, exists
from app.models.service import document_of, read_content
from app.online import entries
from app.settings import MEGABYTE
from app.storage.database import Writer
from app.storage.store import Store
from app.tables.table import Schema

# Folding writes the whole state, so it is kept rare.
_GROWTH = 4
_FEWEST_BYTES_WORTH_FOLDING = MEGABYTE


class Replica:
    def __init__(self, version: Version, model: LiveModel, content_bytes: int) -> None:
        self.version = version
        self.model = model
        self.state = State()
        self.sequence = -1
        self._content_bytes = content_bytes
        self._whole_bytes = self._delta_bytes = 0
        self._lock = threading.Lock()

    @property
    def size(self) -> int:
        return self._content_bytes + self.state.size

    def catch_up(self, store: Store, version: Version) -> None:
        """To that version's sequence number, or beyond."""
        with self._lock:
            if self.sequence >= version.sequence:
                return
            for sequence, whole, content, _ in entries.since(store, version, self.sequence):
                if whole:
                    self.state = State(Delta.decode(content))
                    self.sequence, self._whole_bytes, self._delta_bytes = sequence, len(content), 0
                else:
                    self._apply(Delta.decode(content), len(content))

    def advance(self, sequence: int, delta: Delta, size: int) -> None:
        """Apply a delta that has been committed, unless a reader has already replayed it."""
        with self._lock:
            if sequence == self.sequence + 1:
                self._apply(delta, size)

    def _apply(self, delta: Delta, size: int) -> None:
        self.state.apply(delta)
        self.sequence += 1
        self._delta_bytes += size

    def fold_if_due(self, store: Store) -> None:
        """Replace the journal by the whole state, once it is several times as large."""
        with self._lock:
            if self._delta_bytes < max(_GROWTH * self._whole_bytes, _FEWEST_BYTES_WORTH_FOLDING):
                return
            sequence, copy, self._delta_bytes = self.sequence, self.state.copied(), 0
        content = copy.without_zeros().encode()
        self._whole_bytes = len(content)
        entries.fold(store, self.version, sequence, content)


def scorer(store: Store, version: Version, dataset: Schema) -> Scorer:
    """For a job: the version as it stands now, which later learning does not change."""
    replica = Replicas(store).current(version)
    return Scorer.of(replica.model, replica.state, dataset)


def begin(connection: Writer, version: Version, state: State) -> None:
    entries.start(connection, version, state.whole().encode())


class Replicas:
    """The versions that this process holds, up to a size. Any thread may use it."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._held: OrderedDict[str, Replica] = OrderedDict()
        self._lock = threading.Lock()

    def all(self) -> list[Replica]:
        with self._lock:
            return list(self._held.values())

    def ready(self, version: Version) -> Replica | None:
        """Only if that takes no work."""
        replica = self._find(version)
        return replica if replica and replica.sequence >= version.sequence else None

    def current(self, version: Version) -> Replica:
        """A trained version is held as the live one that would be opened from it."""
        replica = self._find(version) or self._admit(self._load(version))
        replica.catch_up(self._store, version)
        return replica

    def trim(self) -> None:
        """Let go of deleted versions, and of the least used while all are too large."""
        room = self._store.settings.model_cache_bytes
        for place, replica in enumerate(reversed(self.all())):
            is_stored = exists(self._store.database.raw(), replica.version)
            room -= replica.size if is_stored else 0
            if not is_stored or (room < 0 and place > 0):
                with self._lock:
                    self._held.pop(replica.version.id, None)

    def _find(self, version: Version) -> Replica | None:
        with self._lock:
            if replica := self._held.get(version.id):
                self._held.move_to_end(version.id)
            return replica

    def _admit(self, replica: Replica) -> Replica:
        with self._lock:
            return self._held.setdefault(replica.version.id, replica)

    def _load(self, version: Version) -> Replica:
        refuse_reader(version)
        content = read_content(self._store, version)
        if version.online:
            blueprint = load(Blueprint, content)
        else:
            with self._store.database.read() as connection:
                blueprint = Blueprint.of_trained(document_of(connection, version), content)
        replica = Replica(version, LiveModel(blueprint), len(content))
        if version.online:
            replica.catch_up(self._store, version)
        else:
            replica.state, replica.sequence = replica.model.start({}), version.sequence
        replica.model.rehearse(replica.state)
        _freeze_objects(replica.model.params.name)
        return replica


@cache
def _freeze_objects(algorithm: str) -> None:
    """Once for each: what Numba made to load its kernels never dies, and is slow to scan."""
    gc.collect()
    gc.freeze()
