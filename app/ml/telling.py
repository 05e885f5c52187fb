"""The few features that tell most about a cluster, a component, a class or a row."""

import numpy as np

from app.arrays import Array, Integers, Matrix, Vector
from app.ml.legend import Features

_FEATURES_SHOWN = 5
_WORDS_SHOWN = 20


def largest(values: Array, count: int) -> Integers:
    """The places of the largest values along the last axis, in order; of equals, the earliest."""
    return np.argsort(-values, kind="stable")[..., :count]


def telling_features(contrasts: Matrix, features: Features) -> list[list[str]]:
    """For each row, the features that are furthest from 0."""
    places = largest(np.abs(contrasts), _FEATURES_SHOWN)
    return [[features.names[place] for place in each] for each in places]


def telling_words(leanings: Vector, columns: Integers, features: Features) -> dict[str, list[str]]:
    """Of the words in these columns, those that lean most each way."""
    return {
        side: [features.names[column] for column in columns[largest(toward, _WORDS_SHOWN)]]
        for side, toward in (("for", leanings), ("against", -leanings))
    }
