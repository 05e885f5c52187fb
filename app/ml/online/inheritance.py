"""How a live model reads the columns of the trained model that it continues.

Numbers, booleans and dates go through the trained plan. Categories and text are also read afresh,
so that values and words which training never saw can be learned.
"""

from typing import Any

import numpy as np

from app.arrays import Design, dense
from app.ml.legend import Kind
from app.ml.model import FittedModel
from app.ml.online.cells import PRESENCE, Reading
from app.ml.online.sheet import Sheet


class Inheritance:
    def __init__(self, fitted: FittedModel[Any], keeps_plan: bool) -> None:
        self._fitted = fitted
        features, columns = fitted.plan.features, fitted.schema.columns
        self.types = {each.name: each.type for each in columns if each.type in ("category", "text")}
        afresh = {each.name for each in columns if each.type == "vector" and not keeps_plan}
        afresh |= self.types.keys()
        # Columns that the plan alone reads.
        self.covered = fitted.schema.by_name.keys() - afresh
        # The plan's features, for a learner that goes on in them. Their values are not rescaled.
        self.keys = [PRESENCE + name for name in features.names] if keeps_plan else []
        self.known = {key.casefold() for key in self.keys}
        planned = np.array([source not in afresh for source in features.sources])
        planned = planned[features.source_of] & (features.kinds != Kind.WORD)
        self._numbers = np.flatnonzero(planned & (not keeps_plan))

    def prepare(self, sheet: Sheet, reading: Reading) -> Design:
        """The rows as the plan prepares them. Its numbers join the reading, in their own units."""
        plan, chosen = self._fitted.plan, self._numbers
        prepared = plan.apply(sheet.table(self._fitted.schema))
        if len(chosen):
            with np.errstate(over="ignore"):
                numbers = dense(prepared[:, chosen]) * plan.features.scale[chosen]
                numbers += plan.features.offset[chosen]
            names = [plan.features.names[index] for index in chosen.tolist()]
            reading.numbers |= dict(zip(names, numbers.T, strict=True))
        return prepared
