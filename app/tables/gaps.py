"""Empty rows among rows that each get an answer: which are records, and which only spacing."""

from dataclasses import replace

import numpy as np

from app.arrays import Integers
from app.tables.raw import Cells, Coded, Raw

_MOST_LISTED = 10
_FEWEST_DOUBLE_SPACED = 3


def with_empty_records(raw: Raw, features: int) -> Raw:
    """Put back the empty rows that are records, and say which rows get no answer.

    A file with more columns than the model has `features` would give any record its id or label.
    """
    positions = raw.origin.positions
    if positions is None or not (raw.blank_lines or raw.empty_rows):
        return raw
    last = int(positions[-1])
    blank = [at for at in raw.blank_lines if at < last]
    is_padded = len(raw.empty_rows) > 1 and raw.empty_rows[-2] > last
    records = [] if is_padded or len(raw.columns) > features else raw.empty_rows
    is_double_spaced = raw.rows >= _FEWEST_DOUBLE_SPACED and (np.diff(positions) == 2).all()
    if len(raw.columns) == 1 and not is_double_spaced:
        records, blank = blank, [at for at in raw.blank_lines if at > last]
    if spacing := sorted({*blank, *raw.empty_rows} - {*records}):
        raw.notes.append(
            f"Left out as spacing, with no answer: {_listed(raw, spacing)}. "
            "To answer a row that has no values, write NA in it."
        )
    if not records:
        return raw
    raw.notes.append(f"Read as rows of missing values: {_listed(raw, records)}.")
    positions = np.concatenate([positions, records])
    order = positions.argsort()
    columns = [_with_missing(cells, np.minimum(order, raw.rows)) for cells in raw.columns]
    origin = replace(raw.origin, positions=positions[order])
    return replace(raw, columns=columns, rows=len(order), origin=origin, space=None)


def _with_missing(cells: Cells, rows: Integers) -> Cells:
    """These rows, where the one after the last is missing."""
    if isinstance(cells, Coded):
        return Coded([*cells.values, None], np.append(cells.index, len(cells.values))[rows])
    return np.append(np.asarray(cells), np.nan)[rows]


def _listed(raw: Raw, positions: list[int]) -> str:
    more = len(positions) - _MOST_LISTED
    listed = ", ".join(map(str, positions[:_MOST_LISTED])) + f" and {more:,} more" * (more > 0)
    return f"the empty {raw.origin.unit.lower()}{'s' * (len(positions) > 1)} {listed}"
