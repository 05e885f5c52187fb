"""Regular delimited text, parsed by polars a piece at a time."""

from codecs import BOM_UTF8
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np
import polars as pl

from app.arrays import Integers, Matrix
from app.tables.formats import scans
from app.tables.formats.rewrite import Body
from app.tables.frames import cells_of_series
from app.tables.numbers import LARGEST_EXACT_INTEGER
from app.tables.raw import Origin, Raw
from app.tables.request import Request, content_of
from app.tables.survey import Survey
from app.tables.table import DecimalMark

_LEAST_BYTES_PER_COLUMN = 2**14  # a piece has a fixed cost for each column
_MOST_WIDENED_BYTES = 2**24
# Reading one column as text costs about as much as a search of so many for codes such as 007.
_COLUMNS_SCANNED_FOR_A_TEXT = 100
_STRINGS = pl.selectors.string()
_LINE = "line"


@dataclass
class Plan:
    """Columns in `numbers` are read typed, which is several times faster than as text.

    Either way gives the same cells, so one that belies its first rows just leaves `numbers`.
    """

    numbers: frozenset[int]
    whole: frozenset[int]  # those of them that could turn out to be codes
    spelled: Collection[int]
    decimal: DecimalMark | None


class _Irregular(Exception):
    pass


def parse(body: Body, plan: Plan, request: Request) -> Survey | None:
    """None if rows differ in length."""
    size = request.block_bytes(min(_LEAST_BYTES_PER_COLUMN * body.width, _MOST_WIDENED_BYTES))
    start = sum(len(line.encode()) for line in islice(scans.lines_of(body.source), body.skipped))
    spans = scans.spans(body.source, start, size, body.has_quotes)
    try:
        return Survey.of(
            [partial(_block, body, plan, span) for span in spans], not request.in_blocks
        )
    except _Irregular:
        return None


def _block(
    body: Body, plan: Plan, span: tuple[int, int], spelled: Collection[int]
) -> tuple[Raw, int]:
    text, spelled = content_of(body.source)[slice(*span)], {*plan.spelled, *spelled}
    # polars takes a start such as "x^2" for zlib's signature, and skips a byte-order mark.
    frame = _frame(BOM_UTF8 + text if text.startswith(b"x") else text, body, plan, spelled)
    if body.is_numbered:
        frame, positions, lines = frame.drop(_LINE), frame[_LINE].to_numpy(), 0
    else:
        frame, offsets, lines = _without_blank_rows(frame, text, body)
        positions = offsets + body.skipped + 1
    space: Matrix = np.empty((body.width, frame.height))
    columns = [
        cells_of_series(series, row, plan.decimal, at in spelled)
        for at, (series, row) in enumerate(zip(frame, space, strict=True))
        if frame.height
    ]
    return Raw(
        None, columns, frame.height, Origin("Line", positions, plan.decimal), space=space
    ), lines


def _frame(text: bytes, body: Body, plan: Plan, spelled: set[int]) -> pl.DataFrame:
    def read(numbers: Collection[int]) -> pl.DataFrame:
        kinds: dict[str, type[pl.DataType]] = {_LINE: pl.Int64} if body.is_numbered else {}
        kinds |= {str(at): pl.Float64 if at in numbers else pl.String for at in range(body.width)}
        return pl.read_csv(
            text, has_header=False, separator=body.separator, schema=kinds, raise_if_empty=False
        )

    numbers = plan.numbers - spelled
    are_few = len(numbers & plan.whole) * _COLUMNS_SCANNED_FOR_A_TEXT < body.width
    if numbers & plan.whole and (are_few or scans.has_padded_digits(text, body.separator)):
        numbers -= plan.whole
    if numbers:
        with suppress(pl.exceptions.PolarsError):
            frame = read(numbers)
            wholes = (frame[str(at)].to_numpy() for at in numbers & plan.whole)
            if not any((np.abs(each) >= LARGEST_EXACT_INTEGER).any() for each in wholes):
                return frame
    try:
        frame = read(())
    except pl.exceptions.PolarsError:
        raise _Irregular from None
    plan.numbers -= {at for at in numbers if not _are_numbers(frame[str(at)])}
    return frame


def _are_numbers(texts: pl.Series) -> bool:
    return texts.cast(pl.Float64, strict=False).null_count() == texts.null_count()


def _without_blank_rows(
    frame: pl.DataFrame, text: bytes, body: Body
) -> tuple[pl.DataFrame, Integers, int]:
    """With how many lines of the piece lie before each row, and how many it has in all."""
    spans = np.ones(frame.height, np.int64)
    if pl.String in frame.dtypes and b'"' in text:
        spans += _occurrences(frame, "\n")
    offsets, lines = spans.cumsum() - spans, int(spans.sum())
    if body.width == 1:
        return frame, offsets, lines
    if frame.to_series(-1).has_nulls() and _has_short_rows(frame, text, body.separator):
        raise _Irregular
    if all(series.has_nulls() or series.dtype == pl.String for series in frame):
        filled = _STRINGS.str.contains(r"\S").fill_null(False), pl.selectors.float().is_not_null()
        used = frame.select(pl.any_horizontal(*filled)).to_series()
        frame, offsets = frame.filter(used), offsets[used.to_numpy()]
    return frame, offsets, lines


def _occurrences(frame: pl.DataFrame, mark: str) -> Integers:
    """How often the mark stands within the cells of each row."""
    counts = frame.select(pl.sum_horizontal(_STRINGS.str.count_matches(mark, literal=True)))
    return counts.to_series().to_numpy().astype(np.int64)


def _has_short_rows(frame: pl.DataFrame, text: bytes, separator: str) -> bool:
    """polars fills them out in silence, so count the separators. Blank lines have none."""
    quoted = _occurrences(frame, separator).sum() if pl.String in frame.dtypes else 0
    used = frame.select(pl.any_horizontal(pl.all().is_not_null()).sum()).item()
    between = scans.count(text, separator) - quoted
    return between not in (frame.height * (frame.width - 1), used * (frame.width - 1))
