"""Rows of Python values, from a sheet or from JSON lists, as raw columns."""

from itertools import zip_longest

import numpy as np

from app.tables.layout import HEAD_ROWS, Grid, find_layout
from app.tables.limits import check_shape
from app.tables.raw import Origin, Raw, cells_of
from app.tables.request import Request


def raw_of_grid(grid: Grid, request: Request, rows_above: int = 0) -> Raw:
    """Empty cells are None."""
    layout = find_layout(grid[:HEAD_ROWS], request)
    body = grid[layout.first_data_row :]
    check_shape(len(body), layout.width)
    positions = np.arange(len(body)) + rows_above + layout.first_data_row + 1
    columns = [cells_of(cells) for cells in zip_longest(*body)]
    detected = {"header": layout.names is not None}
    return Raw(layout.names, columns, len(body), Origin("Row", positions), layout.notes, detected)
