"""Everything that lives in the data folder."""

from collections.abc import Collection

from sqlalchemy import Connection, select

from app.errors import Conflict
from app.settings import Settings
from app.storage.blobs import BlobAddress
from app.storage.database import Database
from app.storage.locations import open_blobs
from app.storage.notifications import Notifications
from app.storage.schema import jobs, metadata

UNFINISHED = ("queued", "running")
# Longer than any write of a blob can be apart from the commit of its row.
_ORPHAN_SECONDS = 3600


class Store:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        folder = settings.data_dir.resolve()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.database = Database(folder)
        self.blobs = open_blobs(
            BlobAddress(settings.storage_url or (folder / "blobs").as_uri()), folder
        )
        self.job_changes = Notifications(folder / "listeners")

    def sweep_blobs(self) -> None:
        """Remove files left by a crash: those that no table's `blob` column names."""
        columns = [table.c.blob for table in metadata.tables.values() if "blob" in table.c]
        with self.database.read() as connection:
            named = {key for column in columns for key in connection.scalars(select(column))}
        self.blobs.sweep(named, _ORPHAN_SECONDS)


def refuse_if_in_use(connection: Connection, ids: Collection[str], what: str) -> None:
    unfinished = select(jobs.c.id, jobs.c.inputs).where(jobs.c.status.in_(UNFINISHED))
    for job_id, inputs in connection.execute(unfinished):
        if any(used in ids for used in inputs.values()):
            raise Conflict(f"Job {job_id} is using {what}. Wait for it, or cancel it first.")
