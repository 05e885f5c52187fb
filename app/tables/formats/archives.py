"""Compressed files, unpacked within the limits."""

import bz2
import gzip
import io
import lzma
import zipfile
from pathlib import PurePosixPath
from typing import IO

from app.errors import InvalidInput, quoted
from app.tables.limits import check_unpacked
from app.tables.request import Source, content_of

_CHUNK = 2**22
_OPENERS = {"gzip": gzip.open, "bzip2": bz2.open, "xz": lzma.open}
COMPRESSIONS = frozenset({"zip", *_OPENERS})


def opened(source: Source) -> IO[bytes]:
    return io.BytesIO(source) if isinstance(source, bytes) else source.open("rb")


def unpacked(source: Source, compression: str, upload_size: int) -> bytes:
    with opened(source) as file:
        if compression != "zip":
            return _drained(_OPENERS[compression](file), upload_size)  # type: ignore[operator]
        archive = zipfile.ZipFile(file)
        names = _visible_names(archive)
        if len(names) != 1:
            held = f"{len(names)} files, {quoted(names)}" if names else "no file"
            raise InvalidInput(f"The zip holds {held}. Send one table alone in a zip.")
        return _drained(archive.open(names[0]), upload_size)


def _drained(stream: IO[bytes], upload_size: int) -> bytes:
    content = io.BytesIO()
    with stream:
        while chunk := stream.read(_CHUNK):
            content.write(chunk)
            check_unpacked(content.tell(), upload_size)
    return content.getvalue()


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


def zip_format(source: Source) -> str:
    """Workbooks and NumPy's archives are zips too."""
    with opened(source) as file:
        archive = zipfile.ZipFile(file)
        names = _visible_names(archive)
    check_unpacked(sum(member.file_size for member in archive.infolist()), len(content_of(source)))
    if any(name.startswith("xl/workbook.") for name in names):
        return "xlsx"
    if "content.xml" in names:
        return "ods"
    return "npz" if names and all(name.endswith(".npy") for name in names) else "zip"
