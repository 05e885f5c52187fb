"""Columns that are no part of the data, and names for those that are."""

from dataclasses import replace

import numpy as np

from app.errors import quoted
from app.tables.raw import Cells, Coded, Raw
from app.tables.request import default_name
from app.tables.words import is_blank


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


def with_names(raw: Raw) -> tuple[Raw, list[int]]:
    """Each column named distinctly, less the empty ones with no name, and where each one was."""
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
    return replace(raw, names=names, columns=[raw.columns[at] for at in kept]), kept


def distinct_names(names: list[str]) -> list[str]:
    taken, copies, distinct = set(names), dict.fromkeys(names, 0), []
    for name in names:
        copies[name] += 1
        while copies[name] > 1 and f"{name}_{copies[name]}" in taken:
            copies[name] += 1
        distinct.append(name if copies[name] == 1 else f"{name}_{copies[name]}")
    return distinct
