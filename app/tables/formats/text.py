"""Text in any encoding as UTF-8."""

import io
import re
from collections.abc import Iterator
from functools import partial

from charset_normalizer import from_bytes

from app.errors import InvalidInput
from app.tables.formats.scans import first_beyond_ascii
from app.tables.request import Request, Source, content_of, opened

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_ANY_MESS = 100.0  # tables are full of punctuation, which is no sign of a wrong encoding
_JUDGED_BYTES = 2**22
# An even length that ends in two low bytes cuts no character in half.
_TO_A_BORDER = re.compile(rb"(?:..){0,4096}?[\0-\x7f]{2}|", re.DOTALL)


def as_utf8(source: Source, request: Request) -> tuple[Source, str]:
    """The text, and the encoding that it had. ASCII stays where it lies."""
    given = request.options.encoding
    start = 0 if given else first_beyond_ascii(source)
    if start is None:
        return source, "utf-8"
    encodings = [given] if given else _ENCODINGS
    content = content_of(source)
    stop = start + _JUDGED_BYTES
    stop = border.end() if (border := _TO_A_BORDER.match(content, stop)) else stop
    matches = from_bytes(content[start:stop], cp_isolation=encodings, threshold=_ANY_MESS)
    # Bytes that are valid UTF-8 are that, however well they read in Windows-1252.
    match = min(matches, key=lambda each: "utf_8" not in each.could_be_from_charset, default=None)
    text = "" if match is None else str(match)
    if match is None or text.count("\0") > 1 + len(text) // 1000:
        raise InvalidInput(
            f"The file is neither a known table format nor text in {' or '.join(encodings)}. "
            "If it is text, name its encoding in the option `encoding`."
        )
    return request.spooled(_recoded(source, match.encoding)), match.encoding.replace("_", "-")


def _recoded(source: Source, encoding: str) -> Iterator[bytes]:
    with io.TextIOWrapper(opened(source), encoding, newline="") as text:
        try:
            yield text.read(1).removeprefix("\ufeff").encode()
            yield from map(str.encode, iter(partial(text.read, _JUDGED_BYTES), ""))
        except UnicodeError:
            raise InvalidInput(
                f"The file starts as text in {encoding} and does not go on so. Save it in one "
                "encoding, or name that in the option `encoding`."
            ) from None
