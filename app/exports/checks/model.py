"""The rules for a trained model as a whole, and its trial."""

from collections.abc import Iterator
from dataclasses import fields
from typing import Any

import numpy as np

from app.exports.checks.arrays import require, shaped
from app.exports.checks.estimators import check_part
from app.exports.checks.plan import check_plan
from app.ml.model import FittedModel
from app.ml.stored import Stored


def check_model(model: FittedModel[Any]) -> None:
    check_plan(model.plan, model.schema)
    _check_target(model)
    shaped("columns", model.offered, np.bool_, None)
    require(model.offered.sum() == model.schema.flat_width, "columns")
    for part in _parts(model.estimator):
        check_part(part, model)
    prediction, task = model.rehearse(), model.target.task
    shape = None if prediction.probabilities is None else prediction.probabilities.shape
    classes = len(model.target.classes)
    require(shape == ((1, classes) if task == "classification" else None), "classes")
    require(task == "projection" or prediction.values.shape == (1,), "predictions")


def _check_target(model: FittedModel[Any]) -> None:
    target, column = model.target, model.target_column
    require((column.name if column else None) == target.name, "target")
    require(not target.classes or target.positive in range(len(target.classes)), "target")
    require(len(set(map(repr, target.classes))) == len(target.classes), "classes")
    shaped("target", model.typical, np.float64, len(target.classes) or 1)


def _parts(value: object) -> Iterator[object]:
    yield value
    if isinstance(value, Stored):
        for field in fields(value):
            yield from _parts(getattr(value, field.name))
