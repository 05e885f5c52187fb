"""How a job reads its datasets, and where it computes."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import Literal

from app.cluster.files import DatasetFile, StoredFile
from app.errors import InvalidInput, Unavailable
from app.ml.compute import Compute
from app.ml.room import Room
from app.ml.run import Run
from app.ml.views import View, cells_per_row
from app.settings import MEGABYTE, Settings
from app.storage.store import Store
from app.tables.limits import usable_bytes

Wanted = Literal["auto", "local", "cluster"]

# With fewer cells to work through, a cluster's rounds cost more than its workers save.
FEWEST_CLUSTER_CELLS = 2**26
# Of `job_cache_bytes`: for a dataset's own rows, and for prepared ones.
_MAPPED_SHARE, _PREPARED_SHARE = 0.4, 0.5
# The API only checks a job, and should not come to hold its dataset for that.
_MOST_MAPPED_TO_CHECK = 32 * MEGABYTE
_BYTES_FOR_A_SHARD_UNDER_WAY = 256 * MEGABYTE


def _cache_bytes(settings: Settings) -> int:
    """Well within the memory at which a job is stopped."""
    return min(settings.job_cache_bytes, int(settings.job_memory_bytes or usable_bytes()) // 2)


def view_of(store: Store, blob: str, checking: bool) -> View:
    """A small dataset is mapped whole, and a large one is read by ranges."""
    file, most = DatasetFile(StoredFile(store.blobs, blob)), _cache_bytes(store.settings)
    most_mapped = min(_MAPPED_SHARE * most, _MOST_MAPPED_TO_CHECK if checking else most)
    if 8 * file.rows * cells_per_row(file.schema) <= most_mapped:
        return View.of(file.mapped(), file)
    return View(file.schema, file.rows, None, file)


def on_this_machine(settings: Settings, view: View) -> Compute:
    at_once = max(2, _cache_bytes(settings) // _BYTES_FOR_A_SHARD_UNDER_WAY)
    room = Room(_PREPARED_SHARE * _cache_bytes(settings), settings.data_dir)
    return Compute(room, None if view.held else at_once)


def check_cluster(settings: Settings) -> None:
    if not settings.dask_scheduler:
        raise InvalidInput(
            'This service has no cluster. Set FITSERVE_DASK_SCHEDULER, or use "local" or "auto".'
        )
    if not find_spec("distributed"):
        raise InvalidInput(
            'FITSERVE_DASK_SCHEDULER needs an extra: pip install ".[cluster]" in the checkout.'
        )


@contextmanager
def computing(
    store: Store, wanted: Wanted, view: View, cells: float, run: Run
) -> Iterator[Compute]:
    """`cells` is how much work a cluster could take over. `auto` does without one that fails."""
    settings, compute = store.settings, on_this_machine(store.settings, view)
    worthwhile = wanted == "auto" and settings.dask_scheduler and cells >= FEWEST_CLUSTER_CELLS
    with ExitStack() as stack:
        if wanted == "cluster" or worthwhile:
            try:
                compute = _join(store, compute, run, stack)
            except (InvalidInput, Unavailable) as error:
                if wanted == "cluster":
                    raise
                run.note(f"This ran on one machine. {error.detail}")
        yield compute


def _join(store: Store, local: Compute, run: Run, stack: ExitStack) -> Compute:
    check_cluster(store.settings)
    from app.cluster.connection import Connection
    from app.cluster.dask import Cluster

    connection = Connection(store.settings.dask_scheduler, lambda: run.report(0))
    stack.callback(connection.close)
    cluster = Cluster(connection, connection.awaited_workers(), store.blobs, local)
    stack.callback(cluster.delete_files)
    return cluster
