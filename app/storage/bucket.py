"""Blobs in an S3-compatible store, with local copies of those used last."""

import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import partial
from itertools import chain
from pathlib import Path

from obstore.exceptions import BaseError
from obstore.store import S3Store

from app.errors import Damaged, Unavailable
from app.storage.blobs import GONE, BlobAddress, Blobs, Ranges

_PART_BYTES = 2**23
_MOST_PARTS = 10_000  # that S3 takes for one object
_PARTS_AT_ONCE = 4
_SILENT = timedelta(seconds=30)
# A copy is not dropped between being handed out and being opened.
_IN_USE_SECONDS = 60
logger = logging.getLogger("fitserve")


@contextmanager
def _reaching() -> Iterator[None]:
    try:
        yield
    except BaseError as error:
        logger.warning("The blob store failed: %s", str(error).partition("\n")[0])
        raise Unavailable(
            "The blob store cannot be reached, or refused. Try again. If that lasts, see the log "
            "and check FITSERVE_STORAGE_URL and the AWS_ variables."
        ) from None


class Bucket(Blobs):
    """`folder` holds the copies. A new file is written there too, so its writer may seek."""

    def __init__(
        self, address: BlobAddress, folder: Path, new_name: Callable[[], str], cache_bytes: int
    ) -> None:
        super().__init__(address, folder, new_name)
        self._cache_bytes = cache_bytes
        with _reaching():
            self._objects = S3Store.from_url(
                address.url,
                client_options={
                    # These options replace those of the environment.
                    "allow_http": os.environ.get("AWS_ALLOW_HTTP", "").lower() == "true",
                    # A transfer of gigabytes may take any time, so long as it moves.
                    "timeout": timedelta(days=1),
                    "read_timeout": _SILENT,
                },
                retry_config={"max_retries": 3, "retry_timeout": _SILENT},
            )

    def path(self, key: str) -> Path:
        path = self.folder / key
        try:
            os.utime(path)
        except FileNotFoundError:
            self._fetch(key)
        return path

    def ranges(self, key: str) -> Ranges:
        return super().ranges(key) if (self.folder / key).exists() else partial(self._range, key)

    def delete(self, key: str) -> None:
        super().delete(key)
        # No row names it any more, so a sweep finishes what fails here.
        with suppress(Unavailable, FileNotFoundError), _reaching():
            self._objects.delete(key)

    def listing(self) -> Iterator[tuple[str, float]]:
        self._trim()
        yield from super().listing()
        with _reaching():
            for found in chain.from_iterable(self._objects.list()):
                if self._own.fullmatch(found["path"]):
                    yield found["path"], found["last_modified"].timestamp()

    def _publish(self, key: str) -> None:
        with (self.folder / key).open("rb") as file, _reaching():
            part = max(_PART_BYTES, os.fstat(file.fileno()).st_size // _MOST_PARTS + 1)
            try:
                self._objects.put(key, file, chunk_size=part, max_concurrency=_PARTS_AT_ONCE)
            except FileNotFoundError:
                raise Unavailable(f"There is no bucket at {self.address.url}. Make it.") from None
        self._trim()

    def _range(self, key: str, start: int, stop: int) -> memoryview:
        if start == stop:
            return memoryview(b"")
        with _reaching():
            try:
                return memoryview(self._objects.get_range(key, start=start, end=stop))
            except FileNotFoundError:
                raise Damaged(GONE) from None

    def _fetch(self, key: str) -> None:
        draft = self.scratch_path()
        try:
            with draft.open("xb") as file, _reaching():
                file.writelines(self._objects.get(key).stream(_PART_BYTES))
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self.folder / key)
        except FileNotFoundError:
            raise Damaged(GONE) from None
        finally:
            draft.unlink(missing_ok=True)
        self._trim()

    def _trim(self) -> None:
        copies = []
        for path in self.folder.iterdir():
            with suppress(FileNotFoundError):
                if not path.suffix:
                    status = path.stat()
                    copies.append((status.st_mtime, status.st_size, path))
        excess = sum(size for _, size, _ in copies) - self._cache_bytes
        for used_at, size, path in sorted(copies):
            if excess > 0 and time.time() - used_at > _IN_USE_SECONDS:
                path.unlink(missing_ok=True)
                excess -= size
