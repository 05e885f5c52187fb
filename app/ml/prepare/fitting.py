"""What every step is fitted from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from app.arrays import Integers
from app.ml.estimator import Needs
from app.ml.examples import Examples
from app.ml.prepare.settings import PrepareSettings, Scale
from app.ml.run import Run
from app.tables.table import Table


@dataclass(frozen=True)
class Fitting:
    examples: Examples
    settings: PrepareSettings
    needs: Needs
    run: Run

    def chosen_scale(self, column: str) -> Scale | None:
        return self.settings.of(column).scale or self.settings.scale

    def scale(self, column: str) -> Scale:
        return self.chosen_scale(column) or ("standard" if self.needs.scale else "none")

    def sample(self, most: int, names: Sequence[str] = ()) -> tuple[Table, Integers]:
        """A table with at least the columns that are named, and the sample's rows in it."""
        examples = self.examples
        if examples.count > most:
            examples = examples.only(examples.sampled_rows(most, self.run.random()))
        return examples.gathered(names)


def commonest(counts: Integers, fewest: int, most: int) -> Integers:
    """In their own order, the indices of the `most` greatest counts that reach `fewest`."""
    kept = np.flatnonzero(counts >= fewest)
    if len(kept) > most:
        kept = np.sort(kept[np.argsort(-counts[kept], kind="stable")[:most]])
    return kept
