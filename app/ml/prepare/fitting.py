"""What every step is fitted from."""

from dataclasses import dataclass

import numpy as np

from app.arrays import Integers, Vector
from app.ml.estimator import Needs
from app.ml.prepare.settings import PrepareSettings, Scale
from app.ml.run import Run
from app.tables.table import Table


@dataclass(frozen=True)
class Fitting:
    table: Table
    rows: Integers
    weights: Vector | None  # for all rows of the table
    settings: PrepareSettings
    needs: Needs
    run: Run

    def chosen_scale(self, column: str) -> Scale | None:
        return self.settings.of(column).scale or self.settings.scale

    def scale(self, column: str) -> Scale:
        return self.chosen_scale(column) or ("standard" if self.needs.scale else "none")

    def sample(self, most: int) -> Integers:
        if len(self.rows) <= most:
            return self.rows
        return np.sort(self.run.random().choice(self.rows, most, replace=False))


def commonest(counts: Integers, fewest: int, most: int) -> Integers:
    """In their own order, the indices of the `most` greatest counts that reach `fewest`."""
    kept = np.flatnonzero(counts >= fewest)
    if len(kept) > most:
        kept = np.sort(kept[np.argsort(-counts[kept], kind="stable")[:most]])
    return kept
