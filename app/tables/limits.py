"""How large a table may be. Each limit is checked before the work that it guards."""

from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

from app.errors import TooLarge

MOST_COLUMNS = 20_000
MOST_VECTOR_WIDTH = 2**24
MOST_CELLS = 2**30
MOST_SHEET_CELLS = 2**26
MOST_NESTING = 16
MOST_PACKINGS = 2
MOST_UNPACKED_BYTES = 2**32
MOST_STREAMED_BYTES = 2**34  # of what is unpacked to disk, or a block at a time
MOST_ROW_BYTES = 2**26
MOST_LEVELS = 2**20  # of a category that was not asked for
# Packed data may always grow to these sizes, and beyond them by the ratio at most.
FREELY_UNPACKED_BYTES = 2**27
FREE_CELLS = 2**25
MOST_PACKING_RATIO = 200
_USABLE_SHARE = 0.8
_BYTES_OF_A_LEVEL = 600
_READING_SHARE = 0.5
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


@cache
def usable_bytes() -> float:
    total = psutil.virtual_memory().total
    with suppress(OSError, ValueError):
        total = min(total, int(_CONTAINER_LIMIT.read_text()))
    return _USABLE_SHARE * total


def check_held(size: int, growth: int) -> None:
    """For a format that is read whole, and then takes `growth` times its size."""
    if size > (most := int(_READING_SHARE * usable_bytes() / growth)):
        raise TooLarge(
            f"This format is read whole, and this machine's memory allows {most:,} bytes of it, "
            f"not {size:,}. Send CSV, Parquet or JSON Lines, which are read in blocks."
        )


def most_levels(is_wanted: bool) -> int:
    held = int(_READING_SHARE * usable_bytes() / _BYTES_OF_A_LEVEL)
    return max(MOST_LEVELS, held) if is_wanted else MOST_LEVELS


def check_row(size: int) -> None:
    if size > MOST_ROW_BYTES:
        raise TooLarge(
            f"A row is longer than {MOST_ROW_BYTES:,} bytes. Check that the file has its line "
            "breaks (curl --data-binary keeps them) and that its quotes are closed."
        )


def check_shape(rows: int, columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise TooLarge(
            f"The table has {columns:,} columns, and the limit is {MOST_COLUMNS:,}. "
            "Send wide data as a vector column: LIBSVM, MATLAB, or lists in Parquet or JSON."
        )
    check_cells(rows * columns)


def check_growth(cells: int, file_size: int) -> None:
    check_cells(cells)
    check_density(cells, file_size)


def check_density(cells: int, file_size: int) -> None:
    """A small file may imply a huge table, of empty or repeated cells."""
    if cells > max(FREE_CELLS, file_size * MOST_PACKING_RATIO):
        raise TooLarge(
            f"The table has {cells:,} cells, and the limit is {MOST_PACKING_RATIO} for each byte "
            "of its file. Leave out the empty columns, or send a sparse format."
        )


def check_cells(cells: int) -> None:
    if cells > MOST_CELLS:
        raise TooLarge(
            f"The table has {cells:,} cells, and the limit is {MOST_CELLS:,}. "
            "Send fewer rows, or a sparse format if most cells are zero."
        )


def check_sheet(rows: int, columns: int) -> None:
    if rows * columns > MOST_SHEET_CELLS:
        raise TooLarge(
            f"A sheet spans {rows:,} rows by {columns:,} columns, and the limit is "
            f"{MOST_SHEET_CELLS:,} cells. Delete what lies outside the table, or save it as CSV."
        )


def check_width(width: int) -> None:
    if width > MOST_VECTOR_WIDTH:
        raise TooLarge(
            f"A vector is {width:,} numbers wide, and the limit is {MOST_VECTOR_WIDTH:,}. "
            "Number its features without gaps, or hash them."
        )


def check_unpacked(unpacked: int, packed: int, is_streamed: bool = False) -> None:
    ceiling = MOST_STREAMED_BYTES if is_streamed else MOST_UNPACKED_BYTES
    most = min(ceiling, max(FREELY_UNPACKED_BYTES, packed * MOST_PACKING_RATIO))
    if unpacked > most:
        raise TooLarge(
            f"The file unpacks to more than {most:,} bytes, the limit for its size. "
            "Send it uncompressed, or in parts."
        )
