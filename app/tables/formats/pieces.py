"""Regular delimited text, parsed by polars in pieces so that memory holds little but the result."""

from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, pairwise

import numpy as np
import polars as pl

from app.arrays import Integers, Matrix
from app.tables.formats import scans
from app.tables.formats.rewrite import Body
from app.tables.frames import cells_of_series
from app.tables.numbers import LARGEST_EXACT_INTEGER
from app.tables.raw import Cells, Origin, Raw
from app.tables.request import content_of
from app.tables.table import DecimalMark

_PIECE_BYTES = 2**23
_LEAST_BYTES_PER_COLUMN = 2**15  # a piece has a fixed cost for each column
_THREADS = 2  # so that one checks and copies while polars, on all cores, parses for the other
_STRINGS = pl.selectors.string()


@dataclass(frozen=True)
class Plan:
    """Columns in `numbers` are read typed, which is several times faster than as text."""

    numbers: frozenset[int]
    whole: frozenset[int]  # those of them that could turn out to be codes
    spelled: Collection[int]
    decimal: DecimalMark | None


@dataclass(frozen=True)
class _Piece:
    frame: pl.DataFrame  # without blank rows
    offsets: Integers  # how many lines of the piece lie before each row
    lines: int


class _MayHoldCodes(Exception):
    pass


class _Ragged(Exception):
    pass


def parse(body: Body, plan: Plan) -> Raw | None:
    """None if rows differ in length. Columns that belie their first rows are read again."""
    try:
        return _joined(body, plan)
    except _MayHoldCodes:
        numbers = plan.numbers - plan.whole
    except pl.exceptions.PolarsError:
        if not plan.numbers:
            return None
        numbers = frozenset()
    except _Ragged:
        return None
    return parse(body, replace(plan, numbers=numbers, whole=frozenset()))


def _joined(body: Body, plan: Plan) -> Raw:
    most_rows = scans.count_lines(body.source)
    space: Matrix = np.empty((body.width, max(most_rows - body.skipped, 0)))
    texts: dict[int, list[pl.Series]] = {}
    lines, rows, before = [], 0, body.skipped
    for piece in _pieces(body, plan):
        for position, series in enumerate(piece.frame):
            if position in plan.numbers:
                space[position, rows : rows + len(series)] = series.to_numpy()
            else:
                texts.setdefault(position, []).append(series)
        lines.append(piece.offsets + before + 1)
        rows, before = rows + piece.frame.height, before + piece.lines
    columns: list[Cells] = list(space[:, :rows])
    for position, parts in texts.items() if rows else ():
        is_spelled, row = position in plan.spelled, space[position, :rows]
        columns[position] = cells_of_series(pl.concat(parts), row, plan.decimal, is_spelled)
    positions = np.concatenate(lines) if body.positions is None else body.positions
    # There may be fewer rows than lines. Each column then moves down as the table takes it.
    packed = space.reshape(-1)[: body.width * rows].reshape(body.width, rows)
    return Raw(None, columns, rows, Origin("Line", positions, plan.decimal), space=packed)


def _pieces(body: Body, plan: Plan) -> Iterator[_Piece]:
    spans, work = list(pairwise(_borders(body))), partial(_piece, body, plan)
    if len(spans) == 1:
        yield work(spans[0])
        return
    with ThreadPoolExecutor(_THREADS) as pool:
        yield from pool.map(work, spans)


def _borders(body: Body) -> list[int]:
    """Where the pieces start and end: at the ends of lines that lie outside quotes."""
    content = content_of(body.source)
    size = max(_PIECE_BYTES, _LEAST_BYTES_PER_COLUMN * body.width)
    stop = len("".join(islice(scans.lines_of(body.source), body.skipped)).encode())
    borders, quotes = [stop], 0
    while stop < len(content):
        start, stop = stop, content.find(b"\n", stop + size) + 1 or len(content)
        quotes += content[start:stop].count(b'"') if body.has_quotes else 0
        while quotes % 2 and stop < len(content):
            start, stop = stop, content.find(b"\n", stop) + 1 or len(content)
            quotes += content[start:stop].count(b'"')
        borders.append(stop)
    return borders


def _piece(body: Body, plan: Plan, span: tuple[int, int]) -> _Piece:
    text = content_of(body.source)[slice(*span)]
    if plan.whole and scans.has_padded_digits(text, body.separator):
        raise _MayHoldCodes
    kinds = {str(at): pl.Float64 if at in plan.numbers else pl.String for at in range(body.width)}
    frame = pl.read_csv(text, has_header=False, separator=body.separator, schema=kinds)
    for position in plan.whole:
        if (np.abs(frame.to_series(position).to_numpy()) >= LARGEST_EXACT_INTEGER).any():
            raise _MayHoldCodes
    spans = np.ones(frame.height, np.int64)
    if pl.String in frame.dtypes and b'"' in text:
        spans += _occurrences(frame, "\n")
    offsets, lines = spans.cumsum() - spans, int(spans.sum())
    if body.positions is not None or body.width == 1:
        return _Piece(frame, offsets, lines)
    if frame.to_series(-1).has_nulls() and _has_short_rows(frame, text, body.separator):
        raise _Ragged
    if all(series.has_nulls() or series.dtype == pl.String for series in frame):
        filled = _STRINGS.str.contains(r"\S").fill_null(False), pl.selectors.float().is_not_null()
        used = frame.select(pl.any_horizontal(*filled)).to_series()
        frame, offsets = frame.filter(used), offsets[used.to_numpy()]
    return _Piece(frame, offsets, lines)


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
