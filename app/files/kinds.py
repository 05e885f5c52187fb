"""What a file is, told from its content, and what can be said of it."""

import io
from typing import Any

from PIL import ImageFont

from app.errors import InvalidInput, TooLarge
from app.files.albums import Album
from app.files.images import decode
from app.files.signatures import FONT_FORMATS, IMAGE_FORMATS, format_of
from app.settings import MEGABYTE

LARGEST_FONT = 32 * MEGABYTE
LARGEST_WORD_LIST = 8 * MEGABYTE

_TAKEN = (
    "Send a TrueType or OpenType font, a word list in UTF-8, a PNG, JPEG or WebP image, "
    "or a zip of such images."
)


def inspect(content: bytes, name: str) -> dict[str, Any]:
    """Its `kind` and that kind's facts. `name` is for messages."""
    format = format_of(content)
    if format in IMAGE_FORMATS:
        height, width = decode(content, name).shape
        return {"kind": "image", "width": width, "height": height}
    if format in FONT_FORMATS:
        return {"kind": "font", "family": _family(content, name)}
    if format == "zip":
        album = Album(content)
        album.check()
        return album.describe()
    if format:
        raise InvalidInput(f"{name} is a {format} file. {_TAKEN}")
    return {"kind": "word_list", "words": len(words_of(content, name))}


def words_of(content: bytes, name: str) -> list[str]:
    """Each once. Any white space parts them."""
    if len(content) > LARGEST_WORD_LIST:
        raise TooLarge(
            f"{name} is no font, image or zip, and a word list has at most "
            f"{LARGEST_WORD_LIST // MEGABYTE} MB. {_TAKEN}"
        )
    words = list(dict.fromkeys(content.decode("utf-8-sig", errors="surrogateescape").split()))
    if not words or not all(map(str.isprintable, words)):
        raise InvalidInput(f"{name} is {'of no known kind' if words else 'empty'}. {_TAKEN}")
    return words


def _family(content: bytes, name: str) -> str:
    if len(content) > LARGEST_FONT:
        raise TooLarge(
            f"{name} is a font of over {LARGEST_FONT // MEGABYTE} MB. Send a subset of its glyphs."
        )
    try:
        return " ".join(filter(None, ImageFont.truetype(io.BytesIO(content)).getname()))
    except OSError as error:
        raise InvalidInput(
            f"{name} is a damaged font, or has no outlines. Send a whole .ttf or .otf file."
        ) from error
