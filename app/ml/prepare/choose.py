"""Which columns are worth learning from, and which give the target away.

A column's tie to the target is von Neumann's ratio: how much the target differs between rows
that are neighbours in that column, against how much it differs between any two rows.
"""

import re
from collections.abc import Collection
from itertools import chain

import numpy as np

from app.arrays import Integers, Vector
from app.errors import quoted
from app.ml.legend import Target
from app.ml.run import Run
from app.ml.views import RUN_ROWS, View
from app.tables.request import default_name
from app.tables.table import Table

_SAMPLED_ROWS = 1000
_FEWEST_ROWS_TO_JUDGE = 30
_FEWEST_DISTINCT_LABELS = 10
_NEARLY_ALL = 0.95
_YEARS = (1800, 2200)
_GIVEAWAY_RATIO = 0.02
_SIGNIFICANT_DEVIATIONS = 2.5
_FEWEST_EXPECTED_CHANGES = 10

# These match a name as lower-case words, so "PassengerId" is "passenger id".
_ID_NAME = re.compile(
    r"(.* )?(id|uuid|guid|pk)|id .*|index|idx|key|unnamed( \d+)?|row ?(id|no|num|number|names?)?"
)
_SERIAL_NAME = re.compile(r"(.* )?(no|nr|num|number|key|code|serial|ref)")
_MEASURE_NAME = re.compile(
    r"[txyz] ?\d*|(.* )?(time|second|minute|hour|day|week|month|quarter|year|period|step|age)s?"
)


def choose_features(
    view: View,
    requested: bool,
    labels: View | None,
    target: Target,
    run: Run,
    needed: Collection[str] = (),
    warn: bool = True,
) -> list[str]:
    """The columns that can teach something.

    Those that the user listed are all kept, and so are those `needed` by a formula. `warn`
    also looks for columns that give the target away, which takes longer than all the rest.
    """
    table, candidates = view.glimpse(), view.schema.names
    y = labels.glimpse().values(labels.schema.names[0]) if labels else None
    y = None if y is None or np.isnan(y).all() else y
    labelled = np.arange(table.rows) if y is None else np.flatnonzero(~np.isnan(y))
    sample = run.random().choice(labelled, min(len(labelled), _SAMPLED_ROWS), replace=False)
    flaws = {
        name: None if name in needed else _flaw(view, table, name, sample) for name in candidates
    }
    if target.task == "anomaly":  # a value that never varied, and then does, is an anomaly
        flaws = {name: None if flaw == "constant" else flaw for name, flaw in flaws.items()}
    varying = [name for name in candidates if not flaws[name]]
    if not requested:
        identifiers = [
            name
            for name in varying
            if name not in needed and _is_identifier(view, table, name, y, target, sample)
        ]
        if len(identifiers) < len(varying):
            flaws |= dict.fromkeys(identifiers, "a row identifier")
    for flaw in dict.fromkeys(filter(None, flaws.values())):
        names = [name for name in candidates if flaws[name] == flaw]
        run.note(_flaw_note(names, flaw, requested))
    kept = [name for name in candidates if not flaws[name]]
    if warn and y is not None and target.task != "anomaly":
        _note_giveaways(table, kept, y, target, sample, run)
    return candidates if requested else kept


def _flaw_note(names: list[str], flaw: str, requested: bool) -> str:
    many = len(names) > 1
    subject = (
        f"{len(names):,} columns ({quoted(names)}) are" if many else f"Column {quoted(names)} is"
    )
    if requested:
        return f"{subject} {flaw}, but kept as listed in `features`."
    return f"{subject} left out: {'each' if many else 'it'} is {flaw}."


def _flaw(view: View, glimpse: Table, name: str, sample: Integers) -> str | None:
    if name in glimpse.vectors:
        return None
    first = glimpse.content(name)[sample[0]]
    # Most columns vary within the sample, and so are never read whole.
    rest = (table.content(name) for table in view.windows([name]))
    for values in chain([glimpse.content(name)[sample]], rest):
        if (values != first if first == first else values == values).any():
            return None
    return "empty" if first != first or first in (None, "") else "constant"


def _is_identifier(
    view: View, table: Table, name: str, y: Vector | None, target: Target, sample: Integers
) -> bool:
    column = table.schema.by_name[name]
    words = " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))
    named = bool(_ID_NAME.fullmatch(words)) or name == "#" or _is_unnamed_index(view, table, name)
    if column.type == "category":
        distinct = len(column.levels)
        return (
            named or distinct >= _FEWEST_DISTINCT_LABELS
        ) and distinct >= _NEARLY_ALL * view.rows
    if column.type == "text":
        texts = table.texts[name][sample].tolist()
        # Other scripts may write whole sentences without a space.
        codes = {text for text in texts if text and text.isascii() and " " not in text}
        return len(codes) >= _NEARLY_ALL * len(texts)
    if column.type != "number":
        return False
    values = table.values(name)[sample]
    if (values != np.floor(values)).any() or len(np.unique(values)) < _NEARLY_ALL * len(values):
        return False
    head = view.values(name, 0, RUN_ROWS)
    if named:
        return len(np.unique(head)) >= _NEARLY_ALL * len(head)
    if len(sample) < _FEWEST_ROWS_TO_JUDGE or _MEASURE_NAME.fullmatch(words):
        return False
    # A mere counter may well be a time or a dose, so it goes only if it tells nothing.
    suspect = bool(_SERIAL_NAME.fullmatch(words)) or _is_counter(head)
    return suspect and (y is None or not _is_related(values, y[sample], target))


def _is_unnamed_index(view: View, table: Table, name: str) -> bool:
    """pandas and R write their row numbers first, under a header that gives them no name."""
    if name != default_name(0) or table.schema.by_name[name].type != "number":
        return False
    has_header = default_name(1) not in view.stored_names
    return has_header and not _YEARS[0] <= table.values(name).min() <= _YEARS[1]


def _is_counter(values: Vector) -> bool:
    years = _YEARS[0] <= values[0] and values[-1] <= _YEARS[1]
    return (
        not years
        and values[-1] == values[0] + len(values) - 1
        and bool((np.diff(values) == 1).all())
    )


def _is_related(values: Vector, y: Vector, target: Target) -> bool:
    if y.min() == y.max():
        return False
    trend = abs(np.corrcoef(_unit(values), _unit(y))[0, 1])
    tie = max(trend, 1 - _neighbour_ratio(values, y, target))
    return bool(tie * np.sqrt(len(y)) > _SIGNIFICANT_DEVIATIONS)


def _note_giveaways(
    table: Table, names: list[str], y: Vector, target: Target, sample: Integers, run: Run
) -> None:
    y = y[sample]
    if len(y) < _FEWEST_ROWS_TO_JUDGE or y.min() == y.max():
        return
    giveaways = [
        name
        for name in names
        if name in table.slots
        and _neighbour_ratio(table.values(name)[sample], y, target) < _GIVEAWAY_RATIO
    ]
    if giveaways:
        run.note(
            f'{quoted(giveaways)} alone can tell "{target.name}" almost perfectly, so it may '
            "give the target away. Leave out of `features` what is not known when predicting."
        )


def _neighbour_ratio(values: Vector, y: Vector, target: Target) -> float:
    """Near 0 if the values settle the target, near 1 if they say nothing. Rows come shuffled."""
    steps = np.diff((y if target.classes else _unit(y))[np.argsort(values, kind="stable")])
    if not target.classes:
        return float(np.mean(steps * steps) / (2 * _unit(y).var()))
    counts = np.bincount(y.astype(np.int64))
    # Even a perfect order must pass once from each class to the next.
    unavoidable = np.count_nonzero(counts) - 1
    expected = len(y) - counts @ counts / len(y) - unavoidable
    if expected < _FEWEST_EXPECTED_CHANGES:
        return 1.0
    return float((np.count_nonzero(steps) - unavoidable) / expected)


def _unit(values: Vector) -> Vector:
    """Within ±1, so that squares stay finite."""
    scaled: Vector = values / np.abs(values).max()
    return scaled
