"""Rows over all of a model's features, for methods to which an absent category matters too."""

import math
from typing import NamedTuple

import numpy as np

from app.arrays import Integers, Mask, Vector
from app.ml.kernel import kernel
from app.ml.online.cells import NUMBER
from app.ml.online.features import every_key
from app.ml.online.learner import Batch
from app.ml.online.state import Draft


class WholeRows(NamedTuple):
    """Features are in the order of their keys, which does not depend on when each arrived."""

    slots: Integers
    numeric: Mask
    starts: Integers
    features: Integers  # of each entry; -1 if the model does not know it
    values: Vector


def whole_rows(draft: Draft, batch: Batch) -> WholeRows:
    keys = every_key(draft)
    order = sorted(range(len(keys)), key=keys.__getitem__)
    slots = np.array(order, np.int64) + 1
    places = np.full(max(len(keys), batch.features.slots.max(initial=0)) + 1, -1)
    places[slots] = np.arange(len(keys))
    numeric = np.array([keys[index][0] == NUMBER for index in order], np.bool_)
    features = places[batch.features.slots][batch.rows.columns]
    return WholeRows(slots, numeric, batch.rows.starts, features, batch.raw)


@kernel
def spread_row(whole: WholeRows, row: int, x: Vector) -> None:
    """Fill `x`: NaN for a missing number, and 0 for anything else that is absent."""
    for feature in range(len(x)):
        x[feature] = math.nan if whole.numeric[feature] else 0.0
    for entry in range(whole.starts[row], whole.starts[row + 1]):
        if whole.features[entry] >= 0:
            x[whole.features[entry]] = whole.values[entry]
