"""What `fitserve backup`, `restore` and `move` do."""

import os
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from pydantic import ValidationError
from sqlalchemy.exc import DBAPIError

from app.backup.restore import restore
from app.backup.save import save
from app.errors import Conflict, Damaged, FitserveError, NotFound, counted, describe_faults
from app.settings import MEGABYTE, Settings
from app.storage.encoding import new_id
from app.storage.sqlite import FILE_NAME
from app.storage.store import Store


def run_backup(file: Path) -> None:
    with explained("back up"), existing_store(Settings()) as store:
        if file.exists():
            raise Conflict(f"{file} exists, and nothing is ever overwritten. Name a new file.")
        with _once_whole(file) as archive:
            lost = save(store, archive)
    print(f"Wrote {file} ({file.stat().st_size / MEGABYTE:,.1f} MB).")
    if lost:
        sys.exit(f"The store had lost {counted(lost, 'file')}. All else is in the backup.")


def run_restore(file: Path) -> None:
    with explained("restore"), file.open("rb") as archive, closing(Store(Settings())) as store:
        restore(store, archive)
    print("Restored. Start the service.")


def run_move(folder: Path) -> None:
    with explained("move"):
        old = Settings(data_dir=folder, database_url="", storage_url="")
        with (
            existing_store(old) as source,
            closing(Store(Settings())) as target,
            TemporaryFile(dir=target.settings.data_dir) as archive,
        ):
            if lost := save(source, archive):
                raise Damaged(
                    f"{folder} lacks {counted(lost, 'file')}. If they are kept elsewhere, run "
                    "`fitserve backup` with the old settings, and `restore` with the new."
                )
            restore(target, archive)
    print(f"Copied. {folder} is as it was: remove it once the new service works.")


def existing_store(settings: Settings) -> closing[Store]:
    """Opening a store would make one."""
    if not (settings.database_url or (settings.data_dir / FILE_NAME).is_file()):
        raise NotFound(f"{settings.data_dir} is not a fitserve data folder.")
    return closing(Store(settings))


@contextmanager
def _once_whole(path: Path) -> Iterator[IO[bytes]]:
    """A file that gets this name only when all of it is on disk."""
    partial = path.with_name(f"{path.name}.{new_id()[:8]}.partial")
    try:
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.rename(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def explained(action: str) -> Iterator[None]:
    os.umask(0o077)
    try:
        yield
    except ValidationError as error:
        sys.exit(f"A setting is wrong. {describe_faults(error.errors())}")
    except (FitserveError, OSError, DBAPIError) as error:
        sys.exit(f"Cannot {action}. {getattr(error, 'orig', error)}")
