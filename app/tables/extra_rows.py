"""Rows that are no part of the data: repeats of the header, totals and footnotes."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from app.arrays import Mask, Matrix, Vector
from app.tables.layout import is_typed, is_word
from app.tables.raw import Cells, Coded, Raw, cell_at, is_vectors
from app.tables.survey import Survey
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


def without_extra_rows(survey: Survey) -> Survey:
    if any(map(is_vectors, survey.digest.columns)):
        return survey
    return _without_footer(_without_sums(_without_repeated_header(survey)))


def _without(survey: Survey, rows: Callable[[Raw], Mask]) -> Survey:
    survey.blocks.leave_out(rows)
    return survey.again()


def _without_repeated_header(survey: Survey) -> Survey:
    digest = survey.digest
    named = {
        at: name for at, name in enumerate((digest.names or [])[: len(digest.columns)]) if name
    }
    for at, name in named.items():
        cells = digest.columns[at]
        if not isinstance(cells, Coded) or (survey.is_complete(cells) and name not in cells.values):
            return survey

    def repeats(block: Raw) -> Mask:
        found = np.ones(block.rows, bool)
        for at, name in named.items():
            found &= _holds(block.columns[at], {name}) if found.any() else False
        return found

    for block in survey.blocks if len(named) > 1 else ():
        if (found := repeats(block)).any():
            where = block.origin.place(int(found.argmax())).lower()
            digest.notes.append(
                f"The header is repeated, first in {where}. The repeats were left out."
            )
            return _without(survey, repeats)
    return survey


def _holds(cells: Cells, words: set[str]) -> Mask:
    if not isinstance(cells, Coded):
        return np.zeros(cells.shape[0], bool)
    return np.array([isinstance(cell, str) and cell in words for cell in cells.values])[cells.index]


def _sum_labels(survey: Survey, at: int) -> set[str]:
    def among(cells: Cells) -> set[str]:
        values = cells.values if isinstance(cells, Coded) else []
        words = values if len(values) <= _MOST_LABELS else []
        return {cell for cell in words if isinstance(cell, str) and _SUM.fullmatch(cell)}

    # Subtotals recur, so a column that has any shows some among the cells that a survey keeps.
    cells = survey.digest.columns[at]
    if not (labels := among(cells)) or survey.is_complete(cells):
        return labels
    tally = survey.tallies({at: _MOST_LABELS})[at]
    return among(tally) if tally.is_complete else set()


def _without_sums(survey: Survey) -> Survey:
    """Without subtotals and totals anywhere, if their labels and their figures both say so."""
    width = min(len(survey.digest.columns), _LABEL_COLUMNS)
    labels = {at: _sum_labels(survey, at) for at in range(width)}
    if not any(labels.values()):
        return survey

    def labelled(block: Raw) -> Mask:
        found = [_holds(block.columns[at], words) for at, words in labels.items() if words]
        return np.logical_or.reduce(found)  # type: ignore[no-any-return]

    first, count, before, is_proven = ("", 0), 0, 0, False
    for block, rows, figures, sums in _checked_sums(survey, labelled):
        if (2 * sums < figures).any():
            return survey
        if len(rows) and not count:
            first = block.origin.place(rows[0]), before + rows[0]
        count, before, is_proven = (
            count + len(rows),
            before + block.rows,
            is_proven or bool(sums.any()),
        )
    # A second row that repeats the first proves nothing.
    if not is_proven or 2 * count >= survey.digest.rows or (count, first[1]) == (1, 1):
        return survey
    more = f", as were {count - 1:,} more" * (count > 1)
    survey.digest.notes.append(f"{first[0]} was left out as {_TOTALS}{more}.")
    return _without(survey, labelled)


def _checked_sums(
    survey: Survey, labelled: Callable[[Raw], Mask]
) -> Iterator[tuple[Raw, Any, Vector, Vector]]:
    """Each block's labelled rows, how many figures each has, and how many of those are sums."""
    width = len(survey.digest.columns)

    def numbers_of(block: Raw) -> Matrix:
        numbers: Matrix = np.array([_numbers(survey, cells) for cells in block.columns])
        return np.asarray(np.nan_to_num(numbers))

    with np.errstate(over="ignore", invalid="ignore"):
        whole = sum(numbers_of(block)[:, ~labelled(block)].sum(axis=1) for block in survey.blocks)
    so_far, at_last_label = np.zeros((2, width, 1))
    for block in survey.blocks:
        numbers, is_labelled = numbers_of(block), labelled(block)
        rows = np.flatnonzero(is_labelled)
        with np.errstate(over="ignore", invalid="ignore"):
            running = so_far + np.where(is_labelled, 0, numbers).cumsum(axis=1)
            at_labels = np.hstack([at_last_label, running[:, rows]])
            expected = np.broadcast_arrays(
                np.diff(at_labels), running[:, rows], np.reshape(whole, (width, 1))
            )
            is_sum = np.isclose(numbers[:, rows], expected, _TOTAL_TOLERANCE, 0).any(axis=0)
        so_far, at_last_label = running[:, -1:], at_labels[:, -1:]
        is_figure = numbers[:, rows] != 0
        yield block, rows, is_figure.sum(axis=0), (is_figure & is_sum).sum(axis=0)


def _without_footer(survey: Survey) -> Survey:
    rows, first = survey.digest.rows, 0
    while rows > max(2, survey.digest.rows - _MOST_FOOTER_ROWS):
        if not (kind := _footer_kind(survey, rows - 1)):
            break
        rows -= 1
        block, own = survey.blocks.holding(rows)
        survey.digest.notes.append(f"{block.origin.place(own)} was left out as {kind}.")
        first = int(np.asarray(block.origin.positions)[own])
    if not first:
        return survey
    return _without(survey, lambda block: np.asarray(block.origin.positions) >= first)


def _row(survey: Survey, row: int) -> list[Any]:
    block, own = survey.blocks.holding(row)
    return [cell_at(cells, own) for cells in block.columns]


def _footer_kind(survey: Survey, row: int) -> str | None:
    cells = _row(survey, row)
    filled = [position for position, cell in enumerate(cells) if not is_blank(cell)]
    if not filled or len(cells) < 2:
        return None
    words = [position for position in filled if is_word(cells[position])]
    has_gaps = len(filled) < len(cells)
    are_totals = partial(_are_totals, survey, row, [at for at in filled if at not in words])
    if not words:
        may_sum = has_gaps and len(filled) > 1 and row >= _LEAST_ROWS_SUMMED
        return _TOTALS if may_sum and are_totals(is_labelled=False).all() else None
    if len(words) > 1:
        return None
    label, is_misplaced = str(cells[words[0]]).strip(), is_typed(_row(survey, 0)[words[0]])
    is_total = _TOTAL.fullmatch(label)
    is_footnote = filled == [0] and (is_misplaced or _FOOTNOTE.match(label))
    if not (is_total or is_footnote) or not _occurs_once(survey, words[0], cells[words[0]]):
        return None
    if not is_total:
        return "a footnote"
    # "Total" may be a firm and "Average" a grade, so their figures must stand out too.
    return _TOTALS if is_misplaced or has_gaps or are_totals(is_labelled=True).any() else None


def _occurs_once(survey: Survey, column: int, word: str) -> bool:
    return sum(int(_holds(block.columns[column], {word}).sum()) for block in survey.blocks) == 1


def _are_totals(survey: Survey, row: int, columns: list[int], is_labelled: bool) -> Mask:
    """Whether each cell is the sum of those above it. If labelled, their mean or more will do."""
    sums, known, nonzero, largest, own = np.zeros((5, len(columns)))
    with np.errstate(over="ignore", invalid="ignore"):
        for block in survey.blocks if columns else ():
            numbers = np.array([_numbers(survey, block.columns[at]) for at in columns])
            is_known = np.isfinite(numbers[:, :row])
            above = np.where(is_known, numbers[:, :row], 0)
            sums, known = sums + above.sum(axis=1), known + is_known.sum(axis=1)
            nonzero = nonzero + np.count_nonzero(above, axis=1)
            largest = np.maximum(largest, np.abs(above).max(axis=1, initial=0))
            if row < block.rows:
                own = numbers[:, row]
                break
            row -= block.rows
        figures = [sums, sums / known] if is_labelled else [sums]
        is_close = np.isclose(own, figures, _TOTAL_TOLERANCE, 0).any(axis=0)
        stands_out: Mask = (nonzero > 1) & (is_close | (is_labelled & (own > 2 * largest)))
    return stands_out


def _numbers(survey: Survey, cells: Cells) -> Vector:
    if not isinstance(cells, Coded):
        return np.asarray(cells)
    comma = survey.digest.origin.decimal == ","
    numbers = [pair[not comma] if pair[comma] is None else pair[comma] for pair in cells.numbers]
    return np.array(numbers, np.float64)[cells.index]
