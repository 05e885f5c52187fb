"""A zip of images, with or without tables that label them. Nothing is unpacked to disk."""

import io
import posixpath
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from app.arrays import Array
from app.errors import InvalidInput, TooLarge, counted, quoted
from app.files import images
from app.files.labels import MOST_WORDS, TrueWord, labels_of, read_labels_table
from app.files.signatures import IMAGE_FORMATS, SIGNATURE_BYTES, format_of
from app.settings import MEGABYTE
from app.tables.limits import check_unpacked
from app.tables.raw import Raw

MOST_IMAGES = 20_000
MOST_PIXELS_IN_ALL = 2**31
LARGEST_MEMBER = 64 * MEGABYTE

_MOST_OTHER_FILES = 10
# It starts each entry of the directory. Folders and what macOS adds have entries too.
_ENTRY_MARK, _MOST_ENTRIES = b"PK\x01\x02", 3 * MOST_IMAGES
# zipfile unpacks the other methods without a limit on the size.
_BOUNDED_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_ENCRYPTED = 1


class Album:
    def __init__(self, content: bytes) -> None:
        if content.count(_ENTRY_MARK) > _MOST_ENTRIES:
            raise _too_many()
        with _undamaged():
            self._archive = zipfile.ZipFile(io.BytesIO(content))
        self._members = {
            _plain_path(member.filename): member
            for member in self._archive.infolist()
            if not member.filename.endswith("/") and not _is_hidden(_plain_path(member.filename))
        }
        check_unpacked(sum(each.file_size for each in self._members.values()), len(content))
        self.notes: list[str] = []
        self.names = [name for name in self._members if self._is_image(name)]
        if not self.names:
            held = f"only {quoted(self._members)}" if self._members else "nothing"
            raise InvalidInput(f"The zip holds {held}. It needs PNG, JPEG or WebP images.")
        if len(self.names) > MOST_IMAGES:
            raise _too_many()
        self.labels = self._read_labels()

    def pixels(self, name: str) -> Array:
        return images.decode(self._read(name), quoted([name]))

    def check(self) -> None:
        """Decode every image, once their headers show that this will end soon."""
        pixels = 0
        for name in self.labels or self.names:
            with images.opened(self._read(name), quoted([name])) as image:
                pixels += image.width * image.height
            if pixels > MOST_PIXELS_IN_ALL:
                raise TooLarge(
                    f"The images have over {MOST_PIXELS_IN_ALL:,} pixels in all. "
                    "Scale them down, or send them in several zips."
                )
        for name in self.labels or self.names:
            _check_boxes(name, self.labels.get(name, []), self.pixels(name))

    def describe(self) -> dict[str, Any]:
        if not self.labels:
            return {"kind": "images", "images": len(self.names), "notes": self.notes}
        words = sum(map(len, self.labels.values()))
        found = {"images": len(self.labels), "words": words, "notes": self.notes}
        return {"kind": "labelled_images"} | found

    def _read(self, name: str, most: int | None = None) -> bytes:
        """No more than the member says that it holds."""
        member = self._members[name]
        if member.compress_type not in _BOUNDED_METHODS or member.flag_bits & _ENCRYPTED:
            raise InvalidInput(
                f"{quoted([name])} has a password or an unusual compression. Send a plain zip."
            )
        if member.file_size > LARGEST_MEMBER:
            raise TooLarge(
                f"{quoted([name])} is over {LARGEST_MEMBER // MEGABYTE} MB. Make it smaller."
            )
        with _undamaged(), self._archive.open(member) as file:
            return file.read(most or member.file_size)

    def _is_image(self, name: str) -> bool:
        return format_of(self._read(name, SIGNATURE_BYTES)) in IMAGE_FORMATS

    def _read_labels(self) -> dict[str, list[TrueWord]]:
        labels: dict[str, list[TrueWord]] = {}
        known, words_in_all = set(self.names), 0
        for name, table in self._tables():
            for file, words in labels_of(table, name):
                labels.setdefault(self._named(file, name, known), []).extend(words)
                words_in_all += len(words)
                if words_in_all > MOST_WORDS:
                    raise TooLarge(f"The zip labels over {MOST_WORDS:,} words. Send it in parts.")
        if labels and (spare := [name for name in self.names if name not in labels]):
            self.notes.append(
                f"Left out {counted(len(spare), 'image')} with no label: {quoted(spare, 3)}."
            )
        return labels

    def _tables(self) -> Iterator[tuple[str, Raw]]:
        others = sorted(self._members.keys() - set(self.names))
        if len(others) > _MOST_OTHER_FILES:
            raise InvalidInput(
                f"The zip holds {len(others):,} files that are not PNG, JPEG or WebP images: "
                f"{quoted(others, 3)}. Send only those, and one table of labels."
            )
        faults = {}
        for name in others:
            try:
                table = read_labels_table(self._read(name), name)
            except InvalidInput as error:
                faults[name] = error.detail
            else:
                yield name, table
        if faults and len(faults) == len(others):
            name = max(faults, key=lambda name: "label" in name.lower())
            raise InvalidInput(
                f"{quoted([name])} in the zip is no image and no table of labels: {faults[name]}"
            )
        if faults:
            self.notes.append(f"Left out {quoted(faults)}: no image and no table of labels.")

    def _named(self, file: str, table: str, known: set[str]) -> str:
        """A path is taken from the table's own folder, or else from the top of the zip."""
        for path in (posixpath.join(posixpath.dirname(table), file), file):
            if (name := _plain_path(path)) in known:
                return name
        raise InvalidInput(
            f"{quoted([table])} names {quoted([file])}, which is no PNG, JPEG or WebP image in "
            f"the zip. Give paths from the table's folder; the zip has {quoted(self.names, 3)}."
        )


def _check_boxes(name: str, words: list[TrueWord], pixels: Array) -> None:
    if len(words) > 1 and not all(word.box for word in words):
        raise InvalidInput(
            f"{quoted([name])} has several labels, so each needs a `box`. "
            "Add those, or keep one label for the whole image."
        )
    down, across = pixels.shape
    for word in words:
        for x, y, width, height in filter(None, [word.box, *word.characters]):
            if not (-width < x < across and -height < y < down):
                raise InvalidInput(
                    f"A box of {quoted([word.text])} lies outside {quoted([name])}, which is "
                    f"{across} x {down} when upright. Correct the box."
                )


def _plain_path(path: str) -> str:
    return posixpath.normpath(path.replace("\\", "/"))


def _is_hidden(path: str) -> bool:
    return any(part.startswith((".", "__MACOSX", "Thumbs.db")) for part in path.split("/"))


def _too_many() -> TooLarge:
    return TooLarge(f"The zip holds over {MOST_IMAGES:,} files. Send them in several zips.")


@contextmanager
def _undamaged() -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError) as error:
        raise InvalidInput("The zip is damaged. Send it again, whole.") from error
