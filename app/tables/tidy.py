"""Rows and columns that are no part of the data, and names for the columns that are."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from app.arrays import Vector
from app.errors import quoted
from app.tables.layout import is_typed, is_word
from app.tables.raw import Cells, Coded, Raw, cell_at, coded, is_vectors
from app.tables.request import default_name
from app.tables.words import is_blank

_MOST_FOOTER_ROWS = 10
_LEAST_ROWS_SUMMED = 4
_TOTALS = "a row of totals"
_TOTAL = re.compile(
    r"(?:grand |sub ?)?(?:totals?|totale|totaal|sum|summe|somme|suma|gesamt|average|mean|合计|合計)"
    r"(?:\s*[:(].*| general| général| result)?",
    re.IGNORECASE,
)
_SUM = re.compile(
    r"\s*(?:all|(?:.{0,60} )?(?:sub-?)?(?:totals?|summe|ergebnis)\b.{0,60})", re.IGNORECASE
)
_LABEL_COLUMNS, _MOST_LABELS = 3, 50_000
_FOOTNOTE = re.compile(
    r"[#*©(]|(?:sources?|notes?|generated|exported|created|printed|report|end of|page|copyright)\b",
    re.IGNORECASE,
)
# Totals are often of unrounded values.
_TOTAL_TOLERANCE = 1e-3


def without_extra_rows(raw: Raw) -> Raw:
    """Without repeats of the header, totals and footnotes."""
    if any(map(is_vectors, raw.columns)):
        return raw
    raw = _without_sums(_without_repeated_header(raw))
    rows = raw.rows
    while rows > max(2, raw.rows - _MOST_FOOTER_ROWS) and (kind := _footer_kind(raw, rows - 1)):
        rows -= 1
        raw.notes.append(f"{raw.origin.place(rows)} was left out as {kind}.")
    return raw if rows == raw.rows else raw.keeping(np.arange(raw.rows) < rows)


def _without_repeated_header(raw: Raw) -> Raw:
    named = [pair for pair in zip(raw.names or [], raw.columns, strict=False) if pair[0]]
    if len(named) < 2 or not all(isinstance(cells, Coded) for _, cells in named):
        return raw
    repeats = np.ones(raw.rows, bool)
    for name, cells in named:
        repeats &= np.array([cell == name for cell in coded(cells).values])[coded(cells).index]
        if not repeats.any():
            return raw
    where = raw.origin.place(int(repeats.argmax())).lower()
    raw.notes.append(f"The header is repeated, first in {where}. The repeats were left out.")
    return raw.keeping(~repeats)


def _without_sums(raw: Raw) -> Raw:
    """Without subtotals and totals anywhere, if their labels and their figures both say so."""
    labelled = np.zeros(raw.rows, bool)
    for cells in raw.columns[:_LABEL_COLUMNS]:
        if isinstance(cells, Coded) and len(cells.values) <= _MOST_LABELS:
            is_label = [
                isinstance(cell, str) and bool(_SUM.fullmatch(cell)) for cell in cells.values
            ]
            if any(is_label):
                labelled |= np.array(is_label)[cells.index]
    rows = np.flatnonzero(labelled)
    if not 0 < 2 * len(rows) < raw.rows:
        return raw
    figures, sums = np.zeros((2, len(rows)))
    for cells in raw.columns:
        numbers = np.nan_to_num(_numbers(cells, raw.origin.decimal == ","))
        with np.errstate(over="ignore", invalid="ignore"):
            running = np.where(labelled, 0, numbers).cumsum()
            group, whole = np.diff(running[rows], prepend=0), np.full(len(rows), running[-1])
            is_sum = np.isclose(numbers[rows], [group, running[rows], whole], _TOTAL_TOLERANCE, 0)
        figures += numbers[rows] != 0
        sums += (numbers[rows] != 0) & is_sum.any(axis=0)
    # A second row that repeats the first proves nothing.
    if rows.tolist() == [1] or not sums.any() or (2 * sums < figures).any():
        return raw
    more = f", as were {len(rows) - 1:,} more" * (len(rows) > 1)
    raw.notes.append(f"{raw.origin.place(rows[0])} was left out as {_TOTALS}{more}.")
    return raw.keeping(~labelled)


def _row(raw: Raw, row: int) -> list[Any]:
    return [cell_at(cells, row) for cells in raw.columns]


def _footer_kind(raw: Raw, row: int) -> str | None:
    cells = _row(raw, row)
    filled = [position for position, cell in enumerate(cells) if not is_blank(cell)]
    if not filled or len(cells) < 2:
        return None
    words = [position for position in filled if is_word(cells[position])]
    has_gaps = len(filled) < len(cells)
    if not words:
        may_sum = has_gaps and len(filled) > 1 and row >= _LEAST_ROWS_SUMMED
        return _TOTALS if may_sum and all(_is_total(raw, row, at) for at in filled) else None
    label, labels = str(cells[words[0]]).strip(), raw.columns[words[0]]
    if len(words) > 1 or not _occurs_once(labels, row):
        return None
    is_misplaced = is_typed(cell_at(labels, 0))
    if _TOTAL.fullmatch(label):
        # "Total" may be a firm and "Average" a grade, so their figures must stand out too.
        is_total = is_misplaced or has_gaps or any(_is_total(raw, row, at, True) for at in filled)
        return _TOTALS if is_total else None
    return "a footnote" if filled == [0] and (is_misplaced or _FOOTNOTE.match(label)) else None


def _occurs_once(cells: Cells, row: int) -> bool:
    return isinstance(cells, Coded) and cells.counts[cells.index[row]] == 1


def _is_total(raw: Raw, row: int, position: int, is_labelled: bool = False) -> bool:
    """Whether a cell is the sum of those above it. If labelled, their mean or more will do."""
    numbers = _numbers(raw.columns[position], raw.origin.decimal == ",")
    above = numbers[:row][np.isfinite(numbers[:row])]
    if np.count_nonzero(above) < 2:
        return False
    with np.errstate(over="ignore", invalid="ignore"):
        figures = [above.sum(), above.mean()] if is_labelled else [above.sum()]
        is_close = np.isclose(numbers[row], figures, _TOTAL_TOLERANCE, 0).any()
        return bool(is_close or (is_labelled and numbers[row] > 2 * np.abs(above).max()))


def _numbers(cells: Cells, comma: bool) -> Vector:
    if not isinstance(cells, Coded):
        return np.asarray(cells)
    numbers = [pair[not comma] if pair[comma] is None else pair[comma] for pair in cells.numbers]
    return np.array(numbers, np.float64)[cells.index]


def is_empty(cells: Cells) -> bool:
    if isinstance(cells, Coded):
        return all(map(is_blank, cells.values))
    return cells.ndim == 1 and bool(np.isnan(cells[0]) and np.isnan(cells).all())


def has_row_numbers(raw: Raw) -> bool:
    """Whether the first column is an index as pandas and R write it: whole numbers, and no name."""
    cells = raw.columns[0]
    if not raw.names or raw.names[0] or not any(raw.names) or isinstance(cells, Coded):
        return False
    return isinstance(cells, np.ndarray) and bool((cells == np.floor(cells)).all())


def with_names(raw: Raw) -> Raw:
    """With a distinct name for each column, and without the empty columns that have none."""
    given = [name.strip() for name in raw.names] if raw.names else []
    given += [""] * (len(raw.columns) - len(given))
    kept = [at for at, cells in enumerate(raw.columns) if given[at] or not is_empty(cells)]
    if raw.names is None and kept:
        kept = list(range(kept[0], kept[-1] + 1))  # a gap within keeps the positions true
    if dropped := len(raw.columns) - len(kept):
        raw.notes.append(f"Left out {dropped} empty column{'s' * (dropped > 1)} with no name.")
    wanted = [given[at] or default_name(position) for position, at in enumerate(kept)]
    names = distinct_names(wanted)
    if renamed := [name for name, old in zip(names, wanted, strict=True) if name != old]:
        raw.notes.append(f"Columns that repeat a name were renamed {quoted(renamed)}.")
    return replace(raw, names=names, columns=[raw.columns[at] for at in kept])


def distinct_names(names: list[str]) -> list[str]:
    taken, copies, distinct = set(names), dict.fromkeys(names, 0), []
    for name in names:
        copies[name] += 1
        while copies[name] > 1 and f"{name}_{copies[name]}" in taken:
            copies[name] += 1
        distinct.append(name if copies[name] == 1 else f"{name}_{copies[name]}")
    return distinct
