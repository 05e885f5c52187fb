"""Rows of Python values, from a sheet or from JSON lists, as raw columns."""

from collections.abc import Sequence

import numpy as np

from app.tables.layout import HEAD_ROWS, Grid, find_layout
from app.tables.limits import check_shape
from app.tables.raw import Origin, Raw, cells_of
from app.tables.request import Request


def raw_of_grid(grid: Grid, positions: Sequence[int], request: Request) -> Raw:
    """The rows are of one length, with None for an empty cell. `positions` numbers them."""
    layout = find_layout(grid[:HEAD_ROWS], positions, request)
    body = grid[layout.first_data_row :]
    check_shape(len(body), layout.width)
    origin = Origin("Row", np.array(positions[layout.first_data_row :], np.int64))
    columns = [cells_of(cells) for cells in zip(*body, strict=True)]
    detected = {"header": layout.names is not None}
    top = positions[max(layout.first_data_row - 1, 0)]
    blank = sorted({*range(top, positions[-1])} - {*positions}) if request.answered else []
    return Raw(layout.names, columns, len(body), origin, layout.notes, detected, blank_lines=blank)
