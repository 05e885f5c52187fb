"""A dataset that describes items, turned into one short dense vector for each item.

The vectors are principal coordinates. Those lose nothing of a few features, and cut down wide
ones, such as words, of which each user could not hold a preference for every one.
"""

import re
from dataclasses import replace

import numpy as np

from app.arrays import Integers, Mask, Matrix32
from app.errors import InvalidInput, quoted
from app.ml.data import Data
from app.ml.decomposition import principal_components
from app.ml.estimator import Needs
from app.ml.examples import Examples, Reading
from app.ml.legend import Target
from app.ml.prepare.choose import choose_features
from app.ml.prepare.plan import fit_plan
from app.ml.prepare.settings import ColumnSettings, PrepareSettings
from app.ml.run import Run
from app.ml.views import View
from app.tables.combine import table_of, with_columns
from app.tables.conform import as_category
from app.tables.rows import labels_of
from app.tables.table import Column, Label, Schema, Table

_LIST_SEPARATOR = re.compile(r"[|;,]")
_SHARE_OF_LISTS = 0.25
# An author with two books already links them.
_SHARED_BY_TWO = ColumnSettings(min_count=2)


def with_described_items(table: Table, item: str, described: Table) -> Table:
    """The table of ratings, with the items that nobody rated as further levels."""
    column = table.schema.by_name[item]
    key = _key_column(described, item)
    ids = as_category(described, key).schema.by_name[key].levels
    new = [label for label in ids if column.code_of(label) is None]
    if len(new) == len(ids):
        raise InvalidInput(
            f'No item in column "{key}" of `item_features` ({quoted(ids, 3)}) is in column '
            f'"{item}" of the training data ({quoted(column.levels, 3)}). Use the same ids, in a '
            f'column called "{item}".'
        )
    wider = Column(**column.model_dump() | {"type": "category", "levels": [*column.levels, *new]})
    columns = [wider if each is column else each for each in table.schema.columns]
    return replace(table, schema=Schema(columns=columns))


def item_vectors(
    described: Table, item: str, levels: list[Label], most: int, run: Run
) -> tuple[Matrix32, Mask, list[str]]:
    """A vector for each level, which levels are described, and the columns that were used.

    The features are centred and uncorrelated, with a mean squared length of 1. A 1 follows.
    """
    key = _key_column(described, item)
    if key != item:
        run.note(f'`item_features` has no column "{item}", so "{key}" is taken as the ids.')
    row_of = _rows_by_level(as_category(described, key), key, levels, run)
    found = row_of >= 0
    others = [name for name in described.schema.names if name != key]
    described = _with_lists_as_text(described, others, run)
    view = View.of(described)
    names = choose_features(view.select(others), False, None, Target("recommendation"), run)
    if not names:
        raise InvalidInput(
            "`item_features` has no column that tells items apart, besides their ids. Add one, "
            "such as a genre or a description, or use collaborative_filtering."
        )
    settings = PrepareSettings(columns=dict.fromkeys(names, _SHARED_BY_TWO))
    examples = Examples.of(Reading(view.select(names))).only(row_of[found])
    plan = fit_plan(examples, settings, Needs(), run)
    X = plan.apply(described, row_of[found])
    if X.shape[1] > most:
        run.note(f"The {X.shape[1]} item features were reduced to at most {most} (`factors`).")
    features = Data.from_arrays(X, None, Target("projection"))
    principal = principal_components(features, run.trial(0, 1), min(most, *X.shape))
    vectors = np.zeros((len(levels), len(principal.variances) + 1), np.float32)
    vectors[found, :-1] = principal.project(X) / np.sqrt(principal.variances.sum())
    vectors[:, -1] = 1
    return vectors, found, names


def _key_column(described: Table, item: str) -> str:
    return item if item in described.schema.by_name else described.schema.names[0]


def _with_lists_as_text(described: Table, names: list[str], run: Run) -> Table:
    """As categories, "Action|Comedy" and "Action|Drama" would have nothing in common."""
    for name in names:
        levels = described.schema.by_name[name].levels
        lists = sum(bool(_LIST_SEPARATOR.search(str(level))) for level in levels)
        if lists > _SHARE_OF_LISTS * len(levels):
            run.note(f'Column "{name}" of `item_features` holds lists, and is read word by word.')
            cells = [None if cell is None else str(cell) for cell in labels_of(described, name)]
            text = table_of([(Column(name=name, type="text"), np.array(cells, object))])
            described = with_columns(described, text)
    return described


def _rows_by_level(described: Table, key: str, levels: list[Label], run: Run) -> Integers:
    """The last row that describes each item, or -1."""
    codes = described.values(key)
    named = np.flatnonzero(~np.isnan(codes))
    last_rows = dict(zip(codes[named].astype(np.int64).tolist(), named.tolist(), strict=True))
    if len(last_rows) < len(named):
        run.note("Where `item_features` describes an item more than once, the last row counts.")
    own_codes = map(described.schema.by_name[key].code_of, levels)
    rows = [-1 if code is None else last_rows.get(code, -1) for code in own_codes]
    if lacking := [level for level, row in zip(levels, rows, strict=True) if row < 0]:
        run.note(f"Items that `item_features` lacks count as average ones: {quoted(lacking)}.")
    return np.array(rows, np.int64)
