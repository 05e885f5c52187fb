"""Which of a table's columns became a set of indicators."""

import numpy as np

from app.arrays import Mask, Vector
from app.ml.legend import Features, Kind


def whole_categories(features: Features, mean: Vector) -> Mask:
    """By source: whether it is several indicators whose means, as prepared, add up to one row's."""
    flags = features.kinds == Kind.INDICATOR
    sources, count = features.source_of[flags], len(features.sources)
    shares = np.bincount(sources, features.in_own_units(mean)[flags], count)
    whole: Mask = (np.bincount(sources, minlength=count) > 1) & (np.abs(shares - 1) < 1e-9)
    return whole
