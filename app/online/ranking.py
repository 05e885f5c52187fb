"""Ordering candidates by a model's answers, with ε-greedy exploration."""

from typing import Any

import numpy as np

from app.arrays import Vector
from app.errors import InvalidInput, did_you_mean, quoted
from app.ml.online.labels import class_key, read_numbers
from app.ml.online.sheet import Sheet
from app.online.schemas import RankRequest
from app.tables.raw import Origin
from app.tables.table import Label

_EVEN_CHANCE = 0.5


def scores_of(answer: dict[str, Any], task: str, positive: Label | None) -> Vector:
    """The positive class's probability, or a predicted number."""
    if task in ("regression", "recommendation"):
        return np.asarray(answer["predictions"], np.float64)
    if task != "classification":
        raise InvalidInput(f"A model for {task} gives nothing to rank by. Use a classifier.")
    keys = [class_key(label) for label in answer["classes"]]
    if positive is not None and class_key(positive) in keys:
        return np.asarray(answer["probabilities"])[:, keys.index(class_key(positive))]
    if len(keys) > 2:
        raise InvalidInput(
            f"This model has the classes {quoted(answer['classes'])}, and none is the positive "
            "one to rank by. Make it with `positive`."
        )
    # No example of the positive class has come yet.
    return np.full(len(answer["predictions"]), _EVEN_CHANCE)


def values_of(rows: list[dict[str, Any]], column: str) -> Vector:
    for number, row in enumerate(rows, 1):
        if row.get(column) is None:
            hint = "Give it a number." if column in row else did_you_mean(column, row)
            raise InvalidInput(f"Candidate {number} has no {quoted([column])} to rank by. {hint}")
    cells = Sheet.of_objects([{column: row[column]} for row in rows]).columns
    return read_numbers(Sheet(len(rows), cells, Origin("Candidate")), column)


def ranked(scores: Vector, request: RankRequest) -> list[dict[str, Any]]:
    worst_first = np.argsort(-scores, kind="stable")[::-1].tolist()
    count = min(request.count or len(scores), len(scores))
    draws = np.ones((count, 2))
    if request.explore:
        draws = np.random.default_rng(request.seed).random(draws.shape)
    items = []
    for chance, where in draws.tolist():
        explored = chance < request.explore
        index = worst_first.pop(int(where * len(worst_first)) if explored else -1)
        items.append({"index": index, "score": scores[index], "explored": explored})
    return items
