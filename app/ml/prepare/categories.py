"""Categories as indicators or codes, with the rare ones pooled."""

from collections.abc import Sequence
from functools import partial, reduce

import numpy as np

from app.arrays import Integers
from app.ml.data import add_partials
from app.ml.estimator import Needs
from app.ml.examples import Stretch
from app.ml.legend import Kind
from app.ml.prepare.encoder import NOWHERE, Lane
from app.ml.prepare.fitting import Fitting, commonest
from app.ml.prepare.settings import ColumnSettings
from app.tables.table import Column

OTHER = "(other)"
MISSING = "(missing)"

_MOST_NEVER_POOLED = 20
_MIN_COUNT = 5
_MOST_SPARSE = 2**18
_MOST_DENSE = 100


def most_categories(overrides: ColumnSettings, needs: Needs) -> int:
    cheap = needs.sparse or needs.categories == "codes"
    return overrides.max_features or (_MOST_SPARSE if cheap else _MOST_DENSE)


def category_lanes(columns: Sequence[Column], fitting: Fitting) -> list[Lane]:
    if not columns:
        return []
    if fitting.needs.ids:
        return [_id_lane(column) for column in columns]
    levels = {column.name: len(column.levels) for column in columns}
    counts = reduce(add_partials, fitting.examples.map(partial(_counts, levels)))
    return [
        _lane(column, own[:-1], int(own[-1]), fitting)
        for column, own in zip(columns, counts, strict=True)
    ]


def _id_lane(column: Column) -> Lane:
    name, places = column.name, np.append(np.arange(len(column.levels)), [NOWHERE, NOWHERE])
    return Lane(name, name, [name], Kind.CODE, places=places, levels=list(column.levels))


def _lane(column: Column, counts: Integers, missing: int, fitting: Fitting) -> Lane:
    kept = _kept(column, counts, fitting)
    levels = [column.levels[code] for code in kept.tolist()]
    places = np.full(len(counts) + 2, NOWHERE)
    coded = fitting.needs.categories == "codes"
    if (pooled := np.count_nonzero(counts) - len(kept)) > 0:
        fitting.run.note(
            f'Rare values of "{column.name}" ({pooled:,} of {pooled + len(kept):,}) are pooled '
            f'as "{OTHER}".'
        )
        places[np.flatnonzero(counts) if coded else slice(-1)] = len(levels)
        levels.append(OTHER)
    places[kept] = np.arange(len(kept))
    if coded:
        return Lane(
            column.name, column.name, [column.name], Kind.CODE, places=places, levels=levels
        )
    if missing:
        places[-1] = len(levels)
        levels.append(MISSING)
    names = [f"{column.name}={level}" for level in levels]
    return Lane(column.name, column.name, names, Kind.INDICATOR, places=places)


def missing_flag_lane(column: str, source: str) -> Lane:
    """A category with no levels: any value that is present counts as unseen."""
    places = np.array([NOWHERE, 0])
    return Lane(column, source, [f"{source}={MISSING}"], Kind.INDICATOR, places=places)


def _counts(levels: dict[str, int], stretch: Stretch) -> tuple[Integers, ...]:
    """For each column the rows of each level, and then the rows without one."""
    table, rows = stretch.features(list(levels))
    return tuple(
        np.bincount(np.fmin(table.values(name)[rows], count).astype(np.int64), minlength=count + 1)
        for name, count in levels.items()
    )


def _kept(column: Column, counts: Integers, fitting: Fitting) -> Integers:
    overrides = fitting.settings.of(column.name)
    many = fitting.needs.categories == "one_hot" and np.count_nonzero(counts) > _MOST_NEVER_POOLED
    fewest = overrides.min_count or (_MIN_COUNT if many else 1)
    return commonest(counts, fewest, most_categories(overrides, fitting.needs))
