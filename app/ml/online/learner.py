"""What a learner is given, and what it provides."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from app.arrays import Design, Integers, Mask, Matrix, Vector
from app.errors import InvalidInput
from app.ml.estimator import Params, Prediction
from app.ml.legend import Legend, Target, Task
from app.ml.online.settings import LiveSettings
from app.ml.online.sheet import Sheet
from app.ml.online.state import Draft
from app.ml.optimize.rows import Rows
from app.ml.recommend.catalogue import Recommends
from app.tables.table import Label, Schema, Table

INTERCEPT = "(intercept)"


@dataclass(frozen=True)
class Origin:
    """The trained model that a live one continues."""

    estimator: Any  # each learner knows its own algorithm's
    legend: Legend
    schema: Schema
    examples: int
    rmse: float  # on its training rows, for regression


@dataclass(frozen=True)
class Features:
    """Some of a live model's features: those of a batch, or all."""

    keys: list[str]  # see `cells`
    slots: Integers  # each one's row in the state's matrices; 0, which stays zero, if unknown
    numeric: Mask  # a number, as opposed to the presence of a category or word
    statistics: Matrix  # see `scaling`

    @property
    def names(self) -> list[str]:
        return [key[1:] for key in self.keys]


@dataclass(frozen=True)
class Batch:
    sheet: Sheet
    features: Features
    rows: Rows  # standardised; the columns index `features`
    raw: Vector  # the same entries in their own units
    prepared: Design | None  # the rows as the origin's plan prepares them

    @property
    def count(self) -> int:
        return self.sheet.count


@dataclass(frozen=True)
class Lesson:
    """What a batch teaches. When predicting, its arrays are empty."""

    y: Vector  # a number or a class index; NaN without a target
    weights: Vector
    known: Integers  # how many classes there are once each row is counted
    classes: int  # how many there are after the last

    @property
    def learning(self) -> bool:
        return len(self.y) > 0


class Learner(ABC):
    """Holds no state. Rows are taken strictly in turn, so how they are batched changes nothing."""

    # The algorithm's settings that apply to learning row by row.
    honours: ClassVar[frozenset[str]] = frozenset()
    # Whether every row gets the feature INTERCEPT, with the value 1.
    has_intercept: ClassVar[bool] = False
    # Whether an origin's features stay as its plan prepares them, in slots from 1 on.
    keeps_plan: ClassVar[bool] = False
    vocabulary: ClassVar[int] = 2**16
    # Whether it learns from features at all, rather than from columns of ids.
    reads_features: ClassVar[bool] = True
    # Whether a few rows are answered in less time than a hand-over to a thread would take.
    predicts_quickly: ClassVar[bool] = True

    def __init__(
        self,
        params: Params,
        task: Task,
        target: str | None,
        settings: LiveSettings,
        origin: Origin | None,
    ) -> None:
        self.params: Any = params
        self.task = task
        self.target = target
        self.settings = settings
        self.origin = origin

    @classmethod
    def obstacle(cls, params: Any) -> str | None:
        """Why these settings rule out learning online, if they do."""
        return None

    @abstractmethod
    def start(self, draft: Draft, side_tables: Mapping[str, Table]) -> None:
        """Write the first state, from the origin if there is one."""

    def lasting(self) -> Integers:
        """The origin's features that have an entry in every row, even where they are 0."""
        return np.empty(0, np.int64)

    def recommender(self, draft: Draft) -> Recommends | None:
        return None

    def id_columns(self) -> list[str]:
        return []

    def example(self, classes: list[Label]) -> dict[str, Any]:
        """A row that it can learn."""
        row: dict[str, Any] = dict.fromkeys(self.id_columns(), 1)
        return row | ({self.target: classes[0] if classes else 1} if self.target else {})

    def details(self, draft: Draft, batch: Batch) -> dict[str, list[Any]]:
        """Fields that every answer adds, each with one entry per row."""
        return {}

    def explain(
        self, draft: Draft, batch: Batch, target: Target, said: Prediction
    ) -> dict[str, list[Any]]:
        """Fields that `explain=true` adds, each with one entry per row."""
        raise InvalidInput("This model cannot explain single answers. Leave out `explain`.")

    @abstractmethod
    def run(self, draft: Draft, batch: Batch, lesson: Lesson) -> Prediction:
        """Predict each row, and then learn it if the lesson says so."""

    @abstractmethod
    def summary(self, draft: Draft, features: Features, target: Target) -> dict[str, Any]:
        """For a person to read, in the data's own names and units."""
