"""Text in any encoding as UTF-8."""

import numpy as np
from charset_normalizer import from_bytes

from app.errors import InvalidInput
from app.tables.options import ReadOptions
from app.tables.request import Source, bytes_of, content_of

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def as_utf8(source: Source, options: ReadOptions) -> tuple[Source, str]:
    """The text, and the encoding that it had. ASCII stays where it lies, however large."""
    if not options.encoding and np.frombuffer(content_of(source), np.int8).min(initial=1) > 0:
        return source, "utf-8"
    encodings = [options.encoding] if options.encoding else _ENCODINGS
    best = from_bytes(bytes_of(source), cp_isolation=encodings, threshold=10).best()
    if best is None or "\0" in str(best):
        raise InvalidInput(
            f"The file is neither a known table format nor text in {' or '.join(encodings)}. "
            "If it is text, name its encoding in the option `encoding`."
        )
    return str(best).encode(), best.encoding.replace("_", "-")
