"""How large a table may be. Each limit is checked before the work that it guards."""

from app.errors import TooLarge

MOST_COLUMNS = 20_000
MOST_VECTOR_WIDTH = 2**24
MOST_CELLS = 2**30
MOST_SHEET_CELLS = 2**26
MOST_NESTING = 16
MOST_PACKINGS = 2
MOST_UNPACKED_BYTES = 2**32
# Packed data may always grow to these sizes, and beyond them by the ratio at most.
FREELY_UNPACKED_BYTES = 2**27
FREE_CELLS = 2**25
MOST_PACKING_RATIO = 200


def check_shape(rows: int, columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise TooLarge(
            f"The table has {columns:,} columns, and the limit is {MOST_COLUMNS:,}. "
            "Send wide data as a vector column: LIBSVM, MATLAB, or lists in Parquet or JSON."
        )
    check_cells(rows * columns)


def check_growth(cells: int, file_size: int) -> None:
    """A small file may imply a huge table, of empty or repeated cells."""
    check_cells(cells)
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


def check_unpacked(unpacked: int, packed: int) -> None:
    most = min(MOST_UNPACKED_BYTES, max(FREELY_UNPACKED_BYTES, packed * MOST_PACKING_RATIO))
    if unpacked > most:
        raise TooLarge(
            f"The file unpacks to more than {most:,} bytes, the limit for its size. "
            "Send it uncompressed, or in parts."
        )
