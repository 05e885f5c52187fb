"""Text in any encoding as UTF-8."""

import numpy as np
from charset_normalizer import from_bytes

from app.errors import InvalidInput
from app.tables.options import ReadOptions
from app.tables.request import Source, bytes_of, content_of

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_ANY_MESS = 100.0  # tables are full of punctuation, which is no sign of a wrong encoding


def as_utf8(source: Source, options: ReadOptions) -> tuple[Source, str]:
    """The text, and the encoding that it had. ASCII stays where it lies, however large."""
    if not options.encoding and np.frombuffer(content_of(source), np.int8).min(initial=1) > 0:
        return source, "utf-8"
    encodings = [options.encoding] if options.encoding else _ENCODINGS
    matches = from_bytes(bytes_of(source), cp_isolation=encodings, threshold=_ANY_MESS)
    # Bytes that are valid UTF-8 are that, however well they read in Windows-1252.
    match = min(matches, key=lambda each: "utf_8" not in each.could_be_from_charset, default=None)
    text = "" if match is None else str(match)
    if match is None or text.count("\0") > 1 + len(text) // 1000:
        raise InvalidInput(
            f"The file is neither a known table format nor text in {' or '.join(encodings)}. "
            "If it is text, name its encoding in the option `encoding`."
        )
    return text.encode(), match.encoding.replace("_", "-")
