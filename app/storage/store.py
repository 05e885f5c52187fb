"""Everything that the service stores."""

import hashlib
from collections.abc import Collection
from functools import cached_property

from sqlalchemy import Connection, select

from app.errors import Conflict
from app.settings import Settings
from app.storage.blobs import BlobAddress, Blobs
from app.storage.locations import open_blobs, open_database
from app.storage.schema import jobs
from app.storage.writers import Writers

UNFINISHED = ("queued", "running")
_MARK_DIGITS = 12


class Store:
    """Making one reaches no server, so a process can start during an outage."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._folder = settings.data_dir.resolve()
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.database = open_database(settings, self._folder)
        self.job_changes = self.database.job_changes
        self.writers = Writers(self._folder / "writers")

    @cached_property
    def blobs(self) -> Blobs:
        address = BlobAddress((self._folder / "blobs").as_uri())
        if url := self.settings.storage_url:
            digits = hashlib.sha256(self.database.identity().encode()).hexdigest()
            address = BlobAddress(url, f"-{digits[:_MARK_DIGITS]}")
        cache_bytes = self.settings.storage_cache_bytes
        return open_blobs(address, self._folder, cache_bytes, self.writers.new_name)

    def close(self) -> None:
        self.writers.retire()
        self.database.close()


def refuse_if_in_use(connection: Connection, ids: Collection[str], what: str) -> None:
    unfinished = select(jobs.c.id, jobs.c.inputs).where(jobs.c.status.in_(UNFINISHED))
    for job_id, inputs in connection.execute(unfinished.order_by(jobs.c.position)):
        if any(used in ids for used in inputs.values()):
            raise Conflict(f"Job {job_id} is using {what}. Wait for it, or cancel it first.")
