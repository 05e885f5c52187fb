"""A label that comes late is scored against the answer that its row got at the time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from app.arrays import Vector
from app.ml.estimator import Prediction
from app.ml.online.labels import Classes
from app.ml.online.learner import Lesson
from app.tables.table import Label


class Served(NamedTuple):
    prediction: Label | None
    classes: Sequence[Label] = ()
    probabilities: Sequence[float] = ()


def as_served(
    said: Prediction, served: Sequence[Served], classes: Classes, lesson: Lesson
) -> Prediction:
    """What callers were told, in place of what the model would say now."""
    told = [each.prediction for each in served]
    if said.probabilities is None:
        if said.scores is not None:
            return said
        usable = [type(value) in (int, float) for value in told]
        return Prediction(np.where(usable, np.array(told, object), said.values).astype(np.float64))
    # A class that the answer did not list costs as much as a guess.
    probabilities: Vector = np.ones(said.probabilities.shape) / lesson.known[:, None]
    for row, each in enumerate(served):
        for label, probability in zip(each.classes, each.probabilities, strict=True):
            if (number := classes.find(label)) is not None:
                probabilities[row, number] = probability
    numbers = [classes.find(label) for label in told]
    return Prediction(np.array([-1 if at is None else at for at in numbers]), probabilities)
