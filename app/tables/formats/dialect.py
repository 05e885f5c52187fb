"""How delimited text is written, judged by how evenly each candidate splits its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from app.tables.layout import HEAD_ROWS, is_typed
from app.tables.limits import MOST_ROW_BYTES
from app.tables.numbers import number_readings, proven_sides
from app.tables.table import DecimalMark

SPACES = " "
GAPS = "  "  # two spaces or more, so that a cell may hold single ones
_SEPARATORS = ("\t", ";", "|", ",", SPACES, GAPS)
_GAP = re.compile(r"\s{2,}|\t")
_RULE = re.compile(r"(?=.*(?:---|===))[-=+:| ]+")
_JUDGED_CELLS = 300
# RFC 4180's quotes, then backslash escapes, then quotes that are only text.
_QUOTINGS: dict[str, dict[str, Any]] = {
    "doubled": {},
    "escaped": {"escapechar": "\\"},
    "single": {"quotechar": "'"},
    "none": {"quoting": csv.QUOTE_NONE},
}
_SINGLE_QUOTED = r"(?:^|{0}) ?'[^'\n]*' ?(?:{0}|\r?$)"

csv.field_size_limit(MOST_ROW_BYTES)  # an unclosed quote would otherwise swallow any file


@dataclass(frozen=True)
class Dialect:
    separator: str
    quoting: str = "doubled"

    def records(
        self, lines: Iterable[str], strict: bool = False
    ) -> Iterator[tuple[int, list[str]]]:
        """Each record, with the number of lines before it. A blank line has no cells."""
        delimiter = self.separator
        if delimiter == SPACES:
            lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
        elif delimiter == GAPS:
            lines, delimiter = (_GAP.sub("\t", line.strip()) + "\n" for line in lines), "\t"
        quoting = _QUOTINGS[self.quoting]
        reader = csv.reader(
            lines, delimiter=delimiter, skipinitialspace=True, strict=strict, **quoting
        )
        before = 0
        try:
            for record in reader:
                yield before, record
                before = reader.line_num
        except csv.Error:
            raise BadQuotes(before) from None


class BadQuotes(Exception):
    def __init__(self, lines_before: int) -> None:
        self.lines_before = lines_before


def sniff(lines: list[str], separator: str | None) -> Dialect:
    text = "".join(lines)
    if separator is None:
        present = [each for each in _SEPARATORS if each in text]
        separator = _best_separator(lines, present)
    pattern = _SINGLE_QUOTED.format(re.escape(separator))
    if '"' not in text and "'" in text:
        quoted_lines = sum(bool(re.search(pattern, line)) for line in lines)
        starts = re.findall(rf"(?:^|{re.escape(separator)}) ?'", text, re.MULTILINE)
        if quoted_lines and 2 * len(starts) <= text.count("'"):
            return Dialect(separator, "single")
    return Dialect(separator)


def head_records(dialect: Dialect, lines: list[str]) -> list[tuple[int, list[str]]]:
    """The first records that are not blank."""
    records = list(islice(dialect.records(lines), HEAD_ROWS))
    if dialect.quoting == "doubled" and any('"' in line for line in lines):
        # Stray quotes swallow lines. Where that is so, the lines split evenly without quoting.
        for quoting in ("escaped", "none"):
            other = list(islice(Dialect(dialect.separator, quoting).records(lines), HEAD_ROWS))
            if _evenness([row for _, row in other]) > _evenness([row for _, row in records]):
                records = other
    return [
        (before, row) for before, row in records if any(map(str.strip, row)) and not is_rule(row)
    ]


def is_rule(row: list[str]) -> bool:
    """A line drawn by a database's shell or in Markdown."""
    return bool(_RULE.fullmatch("".join(row)))


def _evenness(rows: list[list[str]]) -> float:
    """The share of rows that have the commonest width above one."""
    widths = Counter(len(row) for row in rows if row and not row[0].startswith("# "))
    split = [count for width, count in widths.items() if width > 1]
    return max(split, default=0) / max(widths.total(), 1)


def _best_separator(lines: list[str], present: list[str]) -> str:
    splits = {
        separator: [row for _, row in islice(Dialect(separator).records(lines), HEAD_ROWS) if row]
        for separator in present
    }
    evenness = {separator: _evenness(rows) for separator, rows in splits.items()}
    unused = next((each for each in ",;\t|" if each not in present), "\x1f")
    for separator in (SPACES, GAPS):
        # Words are split by spaces too, so only even rows with numbers in them count.
        if separator in splits and (
            evenness[separator] < 0.6 or not _typed_share(splits[separator])
        ):
            del evenness[separator]
    best = max(evenness.values(), default=0)
    if best == 0 or _is_one_column(lines, splits):
        return "," if not evenness.get(",") and _quotes_every_comma(splits) else unused
    # A title may split by chance, so a lead of one row in a few is no proof.
    leaders = [separator for separator, share in evenness.items() if share >= 0.85 * best]
    if len(leaders) == 1:
        is_prose = (
            best < 0.5 and len(splits[leaders[0]][0]) == 1 and not _typed_share(splits[leaders[0]])
        )
        return unused if is_prose else leaders[0]
    return max(leaders, key=lambda each: _merit(each, splits[each], evenness[each]))


def _quotes_every_comma(splits: dict[str, list[list[str]]]) -> bool:
    return all(len(row) == 1 for row in splits.get(",", []))


def _merit(separator: str, rows: list[list[str]], evenness: float) -> float:
    cells = _last_cells(rows)
    others = [mark for mark in '\t;|"' if mark != separator]
    torn = sum(any(mark in cell for mark in others) for cell in cells) / len(cells)
    doubt = 0.5 if separator in (SPACES, GAPS) else 1.0
    has_even_start = len(rows[0]) == len(rows[-1])
    return evenness + has_even_start / 2 + (doubt * _typed_share(rows) - torn) / 2


def _last_cells(rows: list[list[str]]) -> list[str]:
    return [cell for row in rows[:-9:-1] for cell in row[: _JUDGED_CELLS // 8]]


def _typed_share(rows: list[list[str]]) -> float:
    cells = _last_cells(rows)
    return sum(map(is_typed, cells)) / max(len(cells), 1)


def _is_one_column(lines: list[str], splits: dict[str, list[list[str]]]) -> bool:
    """A name over values such as 1,5 or 2024-01-31 10:00, which are not to be split."""
    if any(
        len(rows[0]) > 1 for mark, rows in splits.items() if rows and mark not in (SPACES, GAPS)
    ):
        return False
    body = [line for line in lines[1:HEAD_ROWS] if line.strip()]
    is_named = len(lines[0].split()) == 1 or not any(" " in line.strip() for line in body)
    return is_named and bool(body) and all(map(is_typed, body))


def proven_decimal(rows: Iterable[list[str]]) -> DecimalMark | None:
    """The decimal mark, if the cells prove one and only one."""
    marked = (cell for row in rows for cell in row if "," in cell or "." in cell)
    sides = proven_sides([number_readings(cell) for cell in islice(marked, _JUDGED_CELLS)])
    return None if len(sides) != 1 else "," if sides.pop() else "."
