"""Receives a file, as the whole body or as a form's part, without holding it in memory."""

import ctypes
import hashlib
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from fastapi import Request
from starlette.datastructures import UploadFile

from app.datasets.schemas import LONGEST_NAME
from app.settings import MEGABYTE
from app.web.rows import only_file


@dataclass(frozen=True)
class Upload:
    path: Path
    scratch: Callable[[], Path]  # names a further file that goes when this one does
    file_name: str | None = None

    @property
    def name(self) -> str:
        """`exports/houses.csv.gz` gives `houses`."""
        printable = "".join(filter(str.isprintable, self.file_name or ""))
        file = PurePosixPath(printable.replace("\\", "/").removesuffix(".gz"))
        return file.stem[:LONGEST_NAME].strip(". ")

    def digest(self) -> bytes:
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()


@asynccontextmanager
async def receive(request: Request, new_path: Callable[[], Path]) -> AsyncIterator[Upload]:
    paths: list[Path] = []

    def scratch() -> Path:
        paths.append(new_path())
        return paths[-1]

    try:
        path = scratch()
        if request.headers["content-type"].startswith("multipart/"):
            async with request.form() as form:
                part = only_file(form)
                await _save(_chunks(part), path)
            yield Upload(path, scratch, part.filename)
        else:
            await _save(request.stream(), path)
            yield Upload(path, scratch)
    finally:
        for path in paths:
            path.unlink(missing_ok=True)


def release_memory() -> None:
    """glibc keeps freed blocks for reuse, which after a large table is hundreds of megabytes."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


async def _chunks(part: UploadFile) -> AsyncIterator[bytes]:
    while chunk := await part.read(MEGABYTE):
        yield chunk


async def _save(chunks: AsyncIterator[bytes], path: Path) -> None:
    with path.open("wb") as file:
        async for chunk in chunks:
            file.write(chunk)
