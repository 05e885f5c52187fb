"""Notes on numbers that may stand for something else, from a sample of a table's rows."""

import re
from collections.abc import Iterator

import numpy as np

from app.arrays import Matrix
from app.errors import quoted
from app.tables.dates import moment_text, numbered_moment
from app.tables.table import Schema, number_label

SAMPLED_ROWS = 2000
_LEAST_REPEATS, _LEAST_REPEATED_SHARE, _LEAST_OTHER_VALUES = 3, 0.005, 8
_NINES = frozenset(10.0**digits - 1 for digits in range(2, 10))
_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])|_")
_DATE_NAME = re.compile(
    r"\b(?:(?:birth|start|end|order|due)?date|datetime|timestamp|dob|fecha)\b"
    r"|datum\b|^day$|ed (?:at|on)$|日期|日付",
    re.IGNORECASE,
)


def date_notes(schema: Schema, sample: Matrix) -> Iterator[str]:
    """Point out a spreadsheet's day numbers, 20240131 or Unix time under a name such as "date"."""
    for name in schema.numbers:
        if _DATE_NAME.search(_WORD_START.sub(" ", name)):
            values = sample[schema.slots[name]]
            known = values[~np.isnan(values)].tolist()
            moments = [moment for moment in map(numbered_moment, known) if moment is not None]
            if known and len(moments) == len(known):
                yield (
                    f'Column "{name}" was kept as numbers. If {number_label(known[0])} stands for '
                    f"{moment_text(moments[0])[:10]}, add types={name}:datetime."
                )


def marker_notes(schema: Schema, sample: Matrix) -> Iterator[str]:
    """Point out a much-repeated whole number, negative or all nines, far from all the others."""
    least_repeats = max(_LEAST_REPEATS, _LEAST_REPEATED_SHARE * sample.shape[1])
    suspects: dict[float, list[str]] = {}
    for extreme in (np.fmin, np.fmax):
        ends = extreme.reduce(sample, axis=1)
        repeats = (sample == ends[:, None]).sum(axis=1)
        for name, slot in schema.slots.items():
            end = float(ends[slot])
            is_round = end < 0 and end.is_integer() if extreme is np.fmin else end in _NINES
            is_number = schema.by_name[name].type == "number"
            if is_round and is_number and repeats[slot] >= least_repeats:
                others = np.unique(sample[slot])
                others = others[np.isfinite(others) & (others != end)]
                if len(others) >= _LEAST_OTHER_VALUES and _stands_apart(
                    end, *others[[0, -1]].tolist()
                ):
                    suspects.setdefault(end, []).append(name)
    for end, names in suspects.items():
        yield (
            f"The value {end:.0f} recurs far from the others in {quoted(names)}. If it stands "
            f"for a missing value, upload again with missing={end:.0f}."
        )


def _stands_apart(end: float, least: float, greatest: float) -> bool:
    gap = max(least - end, end - greatest)
    return gap > (greatest - least) / 2 or (end < 0 <= least and gap > 1)
