"""Where the table starts in a grid of cells, and whether its first row is a header."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise, repeat, zip_longest
from statistics import median_high
from typing import Any

from app.errors import InvalidInput
from app.tables.convert import label_of
from app.tables.dates import date_readings, time_of_day
from app.tables.numbers import UNREADABLE, number_readings
from app.tables.raw import name_key
from app.tables.request import Request
from app.tables.table import Schema, label_key
from app.tables.vectors import vector_cell
from app.tables.words import TRUTHS, has_no_value, is_blank, is_missing

HEAD_ROWS = 60
_TYPED_ROWS = 8
_MOST_TITLES = 20
_MOST_LOWER_HEADERS = 2
_LONGEST_CHANCE_RUN = 4
_LONGEST_NAME_WORDS = 12
_LONG_FLAGS = {word for word in TRUTHS if len(word) > 1}
_YEARS = range(1800, 2200)
_DEFAULT_NAME = re.compile(r"column_\d+")
Grid = Sequence[Sequence[Any]]


@dataclass(frozen=True)
class Layout:
    first_data_row: int
    names: list[str] | None
    width: int
    notes: list[str]


def is_typed(cell: Any) -> bool:
    """Whether the cell is a number, a date or anything else but a word."""
    if not isinstance(cell, str):
        return cell is not None
    return (
        number_readings(cell) != UNREADABLE
        or date_readings(cell) != UNREADABLE
        or time_of_day(cell) is not None
        or vector_cell(cell) is not None
    )


def is_word(cell: Any) -> bool:
    return not has_no_value(cell) and not is_typed(cell)


def has_default_names(schema: Schema) -> bool:
    return all(_DEFAULT_NAME.fullmatch(name) for name in schema.by_name)


def find_layout(grid: Grid, positions: Sequence[int], request: Request) -> Layout:
    """`grid` is the first rows that are not blank, and `positions` their places in the file."""
    if not grid:
        raise InvalidInput("The file has no rows. Send a table with at least one.")
    options = request.options
    start = 0 if options.skip is not None else _first_table_row(grid, positions)
    named = None if options.header is False else _row_with_names(grid[: start + 3], request.schema)
    start = start if named is None else named
    first, body = grid[start], grid[start + 1 :]
    header = options.header
    if header is None:
        header = named is not None or _is_header(first, body, request.schema)
    notes = []
    if start:
        lines = f"{start} line{'s' * (start > 1)}"
        notes.append(f"Skipped {lines} above the table. The option `skip` sets how many.")
    if header:
        names, below = _names(first, body), 0
        if options.header is None and any(name[:1].isdigit() and is_typed(name) for name in names):
            notes.append("The first row was read as names. If it is data, add header=false.")
        if options.skip is None:
            names, below = _with_lower_rows(names, body, request.schema is not None, notes)
        return Layout(start + 1 + below, names, len(names), notes)
    if options.header is None:
        notes.append("The first row was read as data. If it names the columns, add header=true.")
    width = Counter(map(len, grid[start:])).most_common(1)[0][0]
    return Layout(start, None, max(width, len(first)), notes)


def _with_lower_rows(
    names: list[str], body: Grid, for_model: bool, notes: list[str]
) -> tuple[list[str], int]:
    """The names, and how many of the first rows still belong to the header."""
    for below in range(_MOST_LOWER_HEADERS):
        if _continues_names(names, body[below:]) or (below and _names_index(names, body[below:])):
            names = _joined(names, _names(body[below], []))
            note = "The header has several rows, which were read as one."
        elif _starts_with_units(body[below:], for_model):
            note = "A row under the header was left out: it holds units or words, not values."
        else:
            return names, below
        notes += [note] * (note not in notes)
    return names, _MOST_LOWER_HEADERS


def _continues_names(names: list[str], body: Grid) -> bool:
    """Whether the first row names the columns that merged or repeated cells above it leave open."""
    if len(body) < 2 or len(body[0]) != len(names):
        return False
    lower = _names(body[0], [])
    named = [at for at, name in enumerate(lower) if name]
    uses = Counter(names)
    if not any(not names[at] or uses[names[at]] > 1 for at in named):
        return False
    columns = zip(lower, zip_longest(*body[1:_TYPED_ROWS]), strict=False)
    heads = [
        not any(map(_is_year, below)) if _is_year(name) else _heads_values(name, below)
        for name, below in columns
        if is_word(name) or _is_year(name)
    ]
    return len(heads) == len(named) and sum(heads) > 1


def _names_index(names: list[str], body: Grid) -> bool:
    """Under a header of several rows, pandas names its index on one more."""
    if len(body) < 2 or len(body[0]) != len(names):
        return False
    return all(
        is_blank(cell) if name else is_word(cell) for name, cell in zip(names, body[0], strict=True)
    )


def _is_year(cell: Any) -> bool:
    return any(number in _YEARS for number in _whole_numbers([cell]))


def _joined(upper: list[str], lower: list[str]) -> list[str]:
    """The lower names, after their groups' if need be. A merged cell reaches to the next one."""
    if all(lower) and len(set(lower)) == len(lower):
        return lower
    groups: Iterable[str] = accumulate(upper, lambda group, name: name or group)
    return [
        f"{group} {name}".strip() if name not in ("", own) else own
        for own, group, name in zip(upper, groups, lower, strict=True)
    ]


def _starts_with_units(body: Grid, for_model: bool) -> bool:
    """Whether the first row has only words or dashes where the next rows have values."""
    if len(body) < 3 or len(body[0]) < 2 or any(map(is_typed, body[0])):
        return False
    columns = [(top, below) for top, *below in zip(*body[:4], strict=False) if not is_missing(top)]
    marks = [top for top, _ in columns]
    units = [top for top, below in columns if any(map(is_typed, below))]
    if not units or any(is_word(top) and top in below for top, below in columns):
        return False
    # A row that is sent for a prediction is refused rather than lost, unless plainly no data.
    if for_model and len(units) == 1 and str(units[0]).strip().isalnum():
        return False
    return sum(map(is_word, units)) > 1 or sum(map(is_word, marks)) == sum(map(is_word, units))


def _first_table_row(grid: Grid, positions: Sequence[int]) -> int:
    """Titles, comments and "key: value" lines start with a word and are short of cells."""
    filled = [len(row) - row.count("") - row.count(None) for row in grid]
    typical = median_high(filled[len(filled) // 2 :])
    start = 0
    for after in range(1, min(len(grid) - 1, _MOST_TITLES)):
        is_set_apart = positions[after] > positions[after - 1] + 1
        if is_set_apart and max(filled[:after]) < filled[after] and _is_names(grid[after], typical):
            start = after
    while start + 1 < len(grid) and _is_title(grid[start], grid[start + 1 :], typical):
        start += 1
    if start and positions[start] == positions[start - 1] + 1:
        upper, names = _names(grid[start - 1], []), [*filter(None, _names(grid[start], []))]
        # Only the groups above them tell repeated names apart.
        is_grouped = len(set(names)) < len(names) and any(upper[1:])
        start -= is_grouped and _continues_names(upper, grid[start:])
    return start


def _is_names(row: Sequence[Any], typical: int) -> bool:
    cells = [cell for cell in row if not is_blank(cell)]
    return len(cells) >= typical and all(map(is_word, cells))


def _comment(row: Sequence[Any]) -> bool:
    return isinstance(row[0], str) and row[0].startswith(("#", "%", "//"))


def _is_title(row: Sequence[Any], later: Grid, typical: int) -> bool:
    cells = [(position, cell) for position, cell in enumerate(row) if not is_blank(cell)]
    heads_table = _is_names(later[0], typical)
    if _comment(row) and len(later) > 1:
        is_header_wide = typical > 1 and len(later[-1]) in (len(row), len(row) - (row[0] == "#"))
        return _comment(later[0]) != _comment(later[-1]) or not is_header_wide or heads_table
    if heads_table and len(set(map(str, row))) < len(row) == len(set(later[0])):
        return _is_names(row, 1) and any(map(is_typed, later[-1]))  # groups of columns
    if not cells or len(cells) >= typical or not is_word(cells[0][1]):
        return False
    position, cell = cells[0]
    if any(len(other) > position and other[position] == cell for other in later):
        return False
    if len(row) == len(later[-1]) and not is_blank(row[-1]):
        return False  # a header with unnamed columns
    return len(cells) <= typical / 2 or (heads_table and not all(map(is_word, later[-1])))


def _row_with_names(head: Grid, schema: Schema | None) -> int | None:
    if not schema:
        return None
    wanted = {name_key(name) for name in schema.by_name}
    for position, row in enumerate(head):
        if 2 * len(wanted.intersection(name_key(label_of(cell)) for cell in row)) > len(wanted):
            return position
    return None


def _is_header(first: Sequence[Any], body: Grid, schema: Schema | None) -> bool:
    aligned = [row[1:] if len(row) == len(first) + 1 and row[-1] else row for row in body]
    columns = zip(first, zip_longest(*aligned) if body else repeat(()), strict=False)
    words = [(cell, below) for cell, below in columns if is_word(cell)]
    heads = (word for word, below in words if _heads_values(word, below))
    if typed := [cell for cell in first if is_typed(cell)]:
        # Among numbers in no order, a word is a slip rather than a name, and so is "about 5".
        names = sum(not re.search(r"\d", head) for head in heads)
        return (
            names >= len(typed) or (names > 0 and _ascend(typed)) or _numbers_are_names(first, body)
        )
    if any(heads):
        return True
    if schema and (has_default_names(schema) or _has_levels(first, schema)):
        return False
    recurs = (label_key(word) in map(label_key, below) for word, below in words)
    is_prose = any(len(str(cell).split()) > _LONGEST_NAME_WORDS for cell in first)
    return bool(words) and not is_prose and not any(recurs)


def _heads_values(word: str, below: Sequence[Any]) -> bool:
    """Whether a word stands over numbers, dates or flags, and is not a flag among flags."""
    known = [cell for cell in below[:_TYPED_ROWS] if not has_no_value(cell)]
    flags = [label_key(cell) for cell in known if label_key(cell) in TRUTHS]
    if label_key(word) in TRUTHS and flags and len(flags[0]) == 1:
        return False
    typed = sum(map(is_typed, known)) + (0 if label_key(word) in _LONG_FLAGS else len(flags))
    return 2 * typed > len(known)


def _ascend(cells: list[Any]) -> bool:
    values = [(number_readings(cell)[0] or date_readings(cell)[0] or 0.0) for cell in cells]
    return all(first < second for first, second in pairwise(values))


def _has_levels(row: Sequence[Any], schema: Schema) -> bool:
    pairs = zip(row, schema.columns, strict=False)
    return any(column.code_of(label_of(cell)) is not None for cell, column in pairs)


def _numbers_are_names(first: Sequence[Any], body: Grid) -> bool:
    """Years, dates, or 0, 1, 2… over rows that are nothing like them."""
    positions = [position for position, cell in enumerate(first) if is_typed(cell)]
    rows = [[row[at] for at in positions] for row in body[:_TYPED_ROWS] if len(row) > positions[-1]]
    if not rows:
        return False
    if all(date_readings(first[at]) != UNREADABLE for at in positions):
        known = [cell for row in rows for cell in row if not has_no_value(cell)][: len(positions)]
        return bool(known) and all(number_readings(cell) != UNREADABLE for cell in known)
    run = _whole_numbers([first[at] for at in positions])
    if not _is_run(run):
        return False
    below = [_whole_numbers(row) for row in rows]
    if run[0] in _YEARS and run[-1] in _YEARS:
        return not any(row and row[0] in _YEARS for row in below)
    counts_columns = run[:2] in ([0, 1], [1, 2]) and not any(map(_is_run, below))
    return counts_columns and (len(run) > _LONGEST_CHANCE_RUN or not any(below))


def _whole_numbers(cells: Sequence[Any]) -> list[int]:
    texts = [str(label_of(cell)) for cell in cells]
    return (
        [int(text) for text in texts]
        if all(text.isdecimal() and len(text) < 19 for text in texts)
        else []
    )


def _is_run(numbers: list[int]) -> bool:
    steps = {second - first for first, second in pairwise(numbers)}
    return len(steps) == 1 and 0 not in steps


def _names(header: Sequence[Any], body: Grid) -> list[str]:
    names = ["" if cell is None else " ".join(str(label_of(cell)).split()) for cell in header]
    if names[0] == "#" and body and len(body[0]) == len(names) - 1:
        return names[1:]
    if re.fullmatch(r"# \S+", names[0]):  # as NumPy writes a header
        names[0] = names[0].removeprefix("# ")
    return names
