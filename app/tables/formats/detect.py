"""Which format some bytes are in, told from their content, and the reader for it."""

import re
import struct
import zipfile
import zlib
from collections.abc import Callable
from functools import partial
from lzma import LZMAError
from tokenize import TokenError

import polars as pl
from python_calamine import CalamineError

from app.errors import InvalidInput, TooLarge
from app.tables.formats.archives import COMPRESSIONS, unpacked, zip_format
from app.tables.formats.columnar import read_arrow, read_parquet
from app.tables.formats.delimited import read_delimited
from app.tables.formats.json_rows import read_json
from app.tables.formats.libsvm import looks_like_libsvm, read_libsvm
from app.tables.formats.matlab import read_matlab
from app.tables.formats.numpy_files import read_npy, read_npz
from app.tables.formats.octave import read_octave
from app.tables.formats.spreadsheet import read_spreadsheet
from app.tables.formats.text import as_utf8
from app.tables.limits import MOST_PACKINGS, check_held
from app.tables.raw import Raw
from app.tables.request import Request, Source, content_of, size_of
from app.tables.survey import Survey

Reader = Callable[[Source, Request], Raw | Survey]
_BINARY_READERS: dict[str, Reader] = {
    "xlsx": read_spreadsheet,
    "xls": read_spreadsheet,
    "ods": partial(read_spreadsheet, merges=False),
    "parquet": read_parquet,
    "arrow": read_arrow,
    "mat": read_matlab,
    "npy": read_npy,
    "npz": read_npz,
}
_TEXT_READERS: dict[str, Reader] = {
    "csv": read_delimited,
    "tsv": read_delimited,
    "json": read_json,
    "jsonl": read_json,
    "octave": read_octave,
    "libsvm": read_libsvm,
}
# The memory that each byte takes, of the formats that are always read whole.
_GROWTH = {
    "xlsx": 4,
    "ods": 4,
    "xls": 12,
    "arrow": 4,
    "mat": 4,
    "npy": 4,
    "npz": 4,
    "octave": 8,
    "libsvm": 4,
}
_SIGNATURES = re.compile(
    rb"(?P<gzip>\x1f\x8b)|(?P<bzip2>BZh\d1AY)|(?P<xz>\xfd7zXZ)|(?P<zip>PK\x03\x04|PK\x05\x06)"
    rb"|(?P<xls>\xd0\xcf\x11\xe0)|(?P<parquet>PAR1[\0-\x1f])|(?P<arrow>ARROW1\0|\xff\xff\xff\xff)"
    rb"|(?P<mat>MATLAB \d\.\d MAT)|(?P<npy>\x93NUMPY)"
    rb"|(?P<other>%PDF-|\x89PNG|\xff\xd8\xff|GIF8|\x89HDF|SQLite format|\x80[\x02-\x05])"
)
# Not "[id],name" or "[1, 2]\t3", which are delimited text.
_JSON = re.compile(rb'\s*(?:\{\s*["}\']|\[\s*(?:[{\["\]]|[-\d][^\]]*(?:\]\s*(?:\[|$)|$)|null))')
_COMMENTS = re.compile(rb"\A(?:(?:#|//).*\n)+")
_MARKUP = re.compile(rb"\s*<(?:\?xml|!doctype|html|table)", re.IGNORECASE)
_OCTAVE = re.compile(rb"^[#%] name: \S+\s+[#%] type: ", re.MULTILINE)
_HEAD_BYTES = 2**13
# How the libraries say that a file is not what it claims to be.
_UNREADABLE = (
    ValueError, TypeError, KeyError, IndexError, EOFError, OSError, RuntimeError, OverflowError,
    SyntaxError, TokenError, struct.error, zlib.error, zipfile.BadZipFile, LZMAError,
    CalamineError, pl.exceptions.PolarsError, pl.exceptions.PanicException,
)  # fmt: skip


def read_any(source: Source, request: Request) -> Survey:
    size, detected = size_of(source), {}
    if not size:
        raise InvalidInput("The file is empty. Send it as the body: curl --data-binary @file.")
    kind = "zip"
    try:
        for _ in range(MOST_PACKINGS + 1):
            kind, held = _binary_format(source)
            if kind not in COMPRESSIONS:
                break
            source, detected["compression"] = unpacked(source, kind, size, request), kind
        else:
            raise TooLarge(f"The file is packed more than {MOST_PACKINGS} times. Unpack it.")
        wanted = request.options.format
        kind = kind if wanted is None or (wanted == "mat" and kind == "text") else wanted
        if kind not in _BINARY_READERS:
            source, detected["encoding"] = as_utf8(source, request)
            kind = _text_format(source, request) if kind == "text" else kind
        if kind in _GROWTH:
            check_held(held, _GROWTH[kind])
        read = (_BINARY_READERS | _TEXT_READERS)[kind](source, request)
        survey = Survey.of_raw(read, not request.in_blocks) if isinstance(read, Raw) else read
    except _UNREADABLE as error:
        raise InvalidInput(
            f"The file could not be read as {kind}: it is damaged, cut short or encrypted. "
            "Save it again and send it unchanged (curl --data-binary), or set the option `format`."
        ) from error
    except MemoryError as error:
        raise TooLarge("The table does not fit in memory. Send it in parts.") from error
    return survey.with_facts(detected={"format": kind} | detected | survey.digest.detected)


def _binary_format(source: Source) -> tuple[str, int]:
    """With the size of the file, or of what a zip holds."""
    signature = _SIGNATURES.match(content_of(source)[:_HEAD_BYTES])
    kind = (signature and signature.lastgroup) or "text"
    if kind == "other":
        raise _not_a_table()
    return zip_format(source) if kind == "zip" else (kind, size_of(source))


def _text_format(source: Source, request: Request) -> str:
    head = content_of(source)[:_HEAD_BYTES]
    if request.options.separator:
        return "csv"
    if _MARKUP.match(head):
        raise _not_a_table()
    if head.startswith(b"```"):
        raise InvalidInput("Line 1 is a Markdown code fence. Send only what the fences enclose.")
    if _JSON.match(_COMMENTS.sub(b"", head)):
        return "json"
    if _OCTAVE.search(head):
        return "octave"
    return "libsvm" if looks_like_libsvm(head) else "csv"


def _not_a_table() -> InvalidInput:
    return InvalidInput(
        "The file is not in a table format. Send delimited text, JSON, a workbook, Parquet, "
        "Arrow, LIBSVM, or a MATLAB, Octave or NumPy file."
    )
