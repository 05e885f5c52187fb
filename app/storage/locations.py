"""Opens what the settings' URLs name."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote, urlsplit

from app.errors import InvalidInput
from app.storage.blobs import BlobAddress, Blobs

_CACHE_BYTES = 10 * 2**30


@contextmanager
def _needing_the_extra(setting: str) -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise InvalidInput(f'{setting} needs an extra: pip install "fitserve[cluster]".') from None


def open_blobs(address: BlobAddress, local: Path, cache_bytes: int = _CACHE_BYTES) -> Blobs:
    """It needs no database. Copies of remote files go in a folder under `local`."""
    url = urlsplit(address.url)
    if url.scheme == "file" and not url.netloc and url.path.startswith("/"):
        return Blobs(address, Path(unquote(url.path)))
    if url.scheme == "s3" and url.netloc and "@" not in url.netloc:
        with _needing_the_extra("FITSERVE_STORAGE_URL"):
            from app.storage.bucket import Bucket
        return Bucket(address, local / "copies", cache_bytes)
    raise InvalidInput(
        "FITSERVE_STORAGE_URL must be file:///absolute/folder or s3://bucket/prefix. "
        "Credentials go in the AWS_ variables."
    )
