"""Refuses a fit that cannot fit in memory, before it starts."""

from bisect import bisect_right
from dataclasses import replace

from app.errors import InvalidInput
from app.ml.estimator import Params, Shape
from app.ml.training.reach import streams
from app.tables.limits import usable_bytes

# A fit that streams has no more rows than these in hand, however many there are.
_MOST_ROWS_AT_ONCE = 2**20
_GIGABYTE = 2**30


def check_memory(params: Params, shape: Shape) -> None:
    """The prepared matrix does not count: its shards are dropped and remade when they must be."""
    given_rows = shape.rows
    if streams(params):
        shape = replace(shape, rows=min(shape.rows, _MOST_ROWS_AT_ONCE))
    needed = params.working_bytes(shape)
    if needed <= usable_bytes():
        return

    def most(field: str, sizes: range) -> int:
        def needed_at(size: int) -> float:
            smaller = replace(shape, **{field: size})  # type: ignore[arg-type]
            cells = min(smaller.cells_per_row, smaller.width)
            return params.working_bytes(replace(smaller, cells_per_row=cells))

        return bisect_right(sizes, usable_bytes(), key=needed_at)

    rows, width = most("rows", range(1, shape.rows)), most("width", range(1, shape.width))
    fitting = [
        f"{count:,} {what}" for count, what in ((rows, "rows"), (width, "features")) if count > 1
    ]
    remedy = f"At most {' or '.join(fitting)} would fit" if fitting else "Use smaller settings"
    raise InvalidInput(
        f"With these settings {params.name} needs about {needed / _GIGABYTE:,.1f} GB for "
        f"{given_rows:,} rows of {shape.width:,} features, and "
        f"{usable_bytes() / _GIGABYTE:,.1f} GB can be used. {remedy}."
    )
