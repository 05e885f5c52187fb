"""Compressed files, unpacked within the limits."""

import bz2
import gzip
import lzma
import zipfile
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import IO

from app.errors import InvalidInput, quoted
from app.tables.limits import check_unpacked
from app.tables.request import Request, Source, opened, size_of

_CHUNK = 2**22
_OPENERS = {"gzip": gzip.open, "bzip2": bz2.open, "xz": lzma.open}
COMPRESSIONS = frozenset({"zip", *_OPENERS})


def unpacked(source: Source, compression: str, upload_size: int, request: Request) -> Source:
    with opened(source) as file, _member(file, compression) as stream:
        return request.spooled(_chunks(stream, upload_size, request.scratch is not None))


def _member(file: IO[bytes], compression: str) -> IO[bytes]:
    if compression != "zip":
        return _OPENERS[compression](file)  # type: ignore[operator, no-any-return]
    archive = zipfile.ZipFile(file)
    names = _visible_names(archive)
    if len(names) != 1:
        held = f"{len(names)} files, {quoted(names)}" if names else "no file"
        raise InvalidInput(f"The zip holds {held}. Send one table alone in a zip.")
    return archive.open(names[0])


def _chunks(stream: IO[bytes], upload_size: int, is_streamed: bool) -> Iterator[bytes]:
    size = 0
    while chunk := stream.read(_CHUNK):
        size += len(chunk)
        check_unpacked(size, upload_size, is_streamed)
        yield chunk


def _visible_names(archive: zipfile.ZipFile) -> list[str]:
    """Without folders, and without what macOS adds."""
    return [
        member.filename
        for member in archive.infolist()
        if not member.is_dir()
        and not any(
            part.startswith((".", "__MACOSX")) for part in PurePosixPath(member.filename).parts
        )
    ]


def zip_format(source: Source) -> tuple[str, int]:
    """Workbooks and NumPy's archives are zips too. With the size that it says it unpacks to."""
    with opened(source) as file:
        archive = zipfile.ZipFile(file)
        names = _visible_names(archive)
    kind = "npz" if names and all(name.endswith(".npy") for name in names) else "zip"
    if any(name.startswith("xl/workbook.") for name in names):
        kind = "xlsx"
    elif "content.xml" in names:
        kind = "ods"
    size = sum(member.file_size for member in archive.infolist())
    check_unpacked(size, size_of(source), is_streamed=kind == "zip")
    return kind, size
