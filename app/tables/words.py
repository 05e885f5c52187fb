"""Words that stand for a missing value, for true and for false."""

from typing import Any

# These are missing in any column, unless it has them among its levels.
MISSING = frozenset({
    "", "?", "na", "n/a", "n.a.", "nan", "null", "(null)", "<na>", "nat", "\\n", "#n/a",
    "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!",
})  # fmt: skip
# These may be real categories, so are missing only among numbers, dates and booleans.
_NO_VALUE = MISSING | {
    "none", "nil", "missing", "unknown", "undefined", "(blank)", "n.d.", "-nan",
    "-", "--", "---", "–", "—", ".", "..", "...", "0000-00-00", "0000-00-00 00:00:00",
}  # fmt: skip
BOOLEAN_PAIRS = (("false", "true"), ("no", "yes"), ("n", "y"), ("f", "t"))
TRUTHS = {word: float(truth) for pair in BOOLEAN_PAIRS for truth, word in enumerate(pair)}


def is_missing(cell: Any) -> bool:
    if isinstance(cell, str):
        return cell.strip().lower() in MISSING
    return cell is None or cell != cell


def has_no_value(cell: Any) -> bool:
    return cell.strip().lower() in _NO_VALUE if isinstance(cell, str) else is_missing(cell)


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())
