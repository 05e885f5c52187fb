"""Which format some bytes are in, and the reader for it."""

import re
from collections.abc import Callable
from dataclasses import replace

from app.errors import InvalidInput
from app.tables.formats.delimited import read_delimited
from app.tables.formats.json_rows import read_json
from app.tables.formats.text import as_utf8
from app.tables.raw import Raw
from app.tables.request import Request, Source, content_of


def read_raw(source: Source, request: Request) -> Raw:
    source, encoding = as_utf8(source, request.options)
    is_json = content_of(source)[:100].lstrip().startswith((b"{", b"["))
    raw = (read_json if is_json else read_delimited)(source, request)
    return replace(raw, detected={"format": "csv", "encoding": encoding} | raw.detected)
