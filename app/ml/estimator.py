"""What an algorithm provides: its settings, and a fitted value that predicts."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Literal, Self, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict, model_validator

from app.arrays import Array, Design, Matrix, Vector
from app.errors import did_you_mean
from app.ml.data import Data
from app.ml.legend import Features, Legend, Target, Task
from app.ml.run import Run
from app.ml.stored import Stored
from app.tables.table import Table


class Options(BaseModel):
    """Anything that a user sets. Unknown keys, NaN and infinity are refused."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                hint = did_you_mean(key, cls.model_fields)
                raise ValueError(f'There is no setting "{key[:60]}". {hint}')
        return given


@dataclass(frozen=True)
class Needs:
    """How an algorithm wants its matrix. The user's `prepare` settings overrule `scale`."""

    scale: bool = True
    # "codes": a category stays one CODE column, and missing numbers stay NaN.
    categories: Literal["one_hot", "codes"] = "one_hot"
    # Whether it takes CSR. If not it gets a dense matrix, where that fits in memory.
    sparse: bool = True
    # If given, the matrix is just these columns, each as CODE with no value pooled.
    ids: tuple[str, ...] = ()
    # Whether words are plain counts, unless the user's `prepare` settings say otherwise.
    word_counts: bool = False
    # If not 0, a text or category is instead the counts of its runs of 1 to this many characters,
    # as WORD columns scaled to unit length for each cell.
    substrings: int = 0


@dataclass(frozen=True)
class Shape:
    """A training set as it can be foreseen before the job starts."""

    rows: int
    width: int
    cells_per_row: float  # stored values: the width, unless sparse
    sparse: bool
    task: Task
    classes: int = 0


class Params(Options):
    """An algorithm's settings. The class's docstring and fields are its user documentation."""

    name: str
    # Where both are offered, a subclass has a field `task` and the target sets its default.
    tasks: ClassVar[tuple[Task, ...]]
    # Values that a search tries when given no grid.
    search_grid: ClassVar[dict[str, list[Any]]] = {}

    def needs(self) -> Needs:
        return Needs()

    def side_datasets(self) -> dict[str, str]:
        """Further datasets to load, by the name of the setting that refers to each."""
        return {}

    def complete(self, table: Table, side_tables: Mapping[str, Table]) -> Table:
        """The training table, with any ids that only a side table has as further levels."""
        return table

    def check(self, shape: Shape) -> None:
        """Raise `InvalidInput` for whatever can be seen to fail before the job starts."""

    def check_names(self, target: Target, features: Callable[[], Features]) -> None:
        """As `check`, for settings that name classes or give a value for each feature.

        Calling `features` takes a pass over the table.
        """

    def working_bytes(self, shape: Shape) -> float:
        """Peak memory of a fit beyond the prepared matrix. It must not fall as rows grow."""
        return 0.0


@dataclass(frozen=True)
class Prediction:
    # By task: numbers, class indices, cluster numbers, rows of coordinates, anomaly flags.
    values: Array
    probabilities: Matrix | None = None  # (rows, classes), from every classifier
    scores: Vector | None = None  # log densities, from anomaly detectors

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        def join(field: str) -> Any:
            arrays = [getattr(part, field) for part in parts]
            return None if arrays[0] is None else np.concatenate(arrays)

        return cls(join("values"), join("probabilities"), join("scores"))


P = TypeVar("P", bound=Params)


@dataclass(frozen=True, eq=False)
class Estimator(Stored, ABC, Generic[P]):
    """A fitted model. It never changes, so threads may share it."""

    # True where a prediction costs a pass over stored rows: training metrics then use a sample.
    predicts_slowly: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def fit(cls, data: Data, params: P, run: Run) -> Self: ...

    @abstractmethod
    def predict(self, X: Design) -> Prediction: ...

    @abstractmethod
    def summary(self, legend: Legend) -> dict[str, Any]:
        """For a person to read, in the data's own names and units."""

    def details(self, X: Design, legend: Legend) -> dict[str, list[Any]]:
        """Fields that every answer adds, each with one entry per row."""
        return {}

    def explain(self, X: Design, legend: Legend) -> dict[str, list[Any]]:
        """Fields that `explain=true` adds, each with one entry per row."""
        return {}

    def metrics(self, data: Data, held_out: bool) -> dict[str, Any]:
        """Scores that only this algorithm can work out, such as a distortion."""
        return {}
