"""Opens what the settings' URLs name."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote, urlsplit

from app.errors import Conflict, InvalidInput
from app.settings import Settings
from app.storage.blobs import BlobAddress, Blobs
from app.storage.database import Database
from app.storage.encoding import new_id
from app.storage.sqlite import FILE_NAME, Sqlite

_CACHE_BYTES = Settings.model_fields["storage_cache_bytes"].default


@contextmanager
def _needing_the_extra(setting: str) -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise InvalidInput(f'{setting} needs an extra: pip install ".[cluster]".') from None


def open_database(settings: Settings, folder: Path) -> Database:
    if not settings.database_url:
        return Sqlite(folder)
    with _needing_the_extra("FITSERVE_DATABASE_URL"):
        from app.storage.postgres.database import Postgres
    if not settings.storage_url:
        raise InvalidInput(
            "FITSERVE_DATABASE_URL needs FITSERVE_STORAGE_URL too: a folder or a bucket that "
            "every host reaches."
        )
    if (folder / FILE_NAME).exists():
        raise Conflict(
            f"{folder} holds a SQLite installation. Use another data folder, and bring this one "
            f"over with `fitserve move {folder}`."
        )
    return Postgres(settings.database_url, folder)


def open_blobs(
    address: BlobAddress,
    local: Path,
    cache_bytes: int = _CACHE_BYTES,
    new_name: Callable[[], str] = new_id,
) -> Blobs:
    """It needs no database. Copies of remote files go in a folder under `local`."""
    url = urlsplit(address.url)
    if url.scheme == "file" and not url.netloc and url.path.startswith("/"):
        return Blobs(address, Path(unquote(url.path, errors="surrogateescape")), new_name)
    if url.scheme == "s3" and url.netloc and "@" not in url.netloc:
        with _needing_the_extra("FITSERVE_STORAGE_URL"):
            from app.storage.bucket import Bucket
        return Bucket(address, local / "copies", new_name, cache_bytes)
    raise InvalidInput(
        "FITSERVE_STORAGE_URL must be file:///absolute/folder or s3://bucket/prefix. "
        "Credentials go in the AWS_ variables."
    )
