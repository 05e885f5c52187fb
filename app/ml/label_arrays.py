"""Labels as a tensor, which has one type for all its entries."""

from collections.abc import Sequence

import numpy as np

from app.arrays import Array
from app.tables.table import Label

_INT64 = range(-(2**63), 2**63)


def label_array(labels: Sequence[Label]) -> Array:
    """Of booleans, int64 or float64 where that holds them all, and otherwise of strings."""
    kinds = set(map(type, labels))
    fits = all(label in _INT64 for label in labels if isinstance(label, int))
    if kinds == {bool} or (kinds and kinds <= {int, float} and fits):
        return np.array(labels)
    return np.array([str(label) for label in labels], object)
