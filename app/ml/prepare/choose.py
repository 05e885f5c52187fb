"""Which columns are worth learning from."""

import numpy as np

from app.arrays import Vector
from app.ml.legend import Target
from app.ml.run import Run
from app.tables.table import Table


def choose_features(
    table: Table, candidates: list[str], requested: bool, y: Vector | None, target: Target, run: Run
) -> list[str]:
    kept = []
    for name in candidates:
        if name in table.slots and not np.fmin.reduce(table.values(name)) < np.fmax.reduce(
            table.values(name)
        ):
            run.note(f'Column "{name}" is left out: it is constant or empty.')
        else:
            kept.append(name)
    return kept
