"""A trained model whole: how to read rows, prepare them, predict, and word the answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from app.arrays import Array, Mask, Matrix, Vector
from app.errors import InvalidInput, quoted
from app.ml.data import shard_slices
from app.ml.estimator import Estimator, Prediction
from app.ml.legend import Legend, Target
from app.ml.prepare.plan import Plan
from app.ml.registry import ALGORITHMS
from app.ml.stored import Bytes, Stored, load
from app.ml.threads import parallel
from app.tables.combine import stacked
from app.tables.rows import from_rows
from app.tables.table import Column, Label, Schema, Table

E = TypeVar("E", bound=Estimator[Any])

_MOST_ROWS_AT_ONCE = 256
_MOST_UNSEEN_NOTES = 5


class Predictor(Protocol):
    """What it takes to run a model, trained or live, over a table."""

    @property
    def schema(self) -> Schema: ...
    @property
    def target(self) -> Target: ...
    @property
    def target_column(self) -> Column | None: ...
    @property
    def typical(self) -> Vector: ...
    def predict(self, table: Table) -> Prediction: ...


@dataclass(frozen=True, eq=False)
class FittedModel(Stored, Generic[E]):
    schema: Schema  # the features
    offered: Mask  # for each value of a list row that still has the left-out columns: is it used?
    target_column: Column | None
    target: Target
    typical: Vector  # the do-nothing answer: the mean target, or each class's share
    plan: Plan
    estimator: E

    @cached_property
    def legend(self) -> Legend:
        return Legend(self.plan.features, self.target)

    def table_of(self, rows: Sequence[Any]) -> Table:
        if rows and isinstance(rows[0], list) and not self.offered.all():
            rows = [self._without_left_out(row) for row in rows]
        return from_rows(rows, self.schema)

    def predict(self, table: Table) -> Prediction:
        if table.rows <= _MOST_ROWS_AT_ONCE:
            return self.estimator.predict(self.plan.apply(table))
        rows = np.arange(table.rows)
        cuts = shard_slices(table.rows, self._cells_per_row)
        parts = parallel(
            lambda cut: self.estimator.predict(self.plan.apply(table, rows[cut])), cuts
        )
        return Prediction.joined(list(parts))

    def answer(self, table: Table, explain: bool = False) -> dict[str, Any]:
        """The fields of a `predict` answer."""
        if not table.rows:
            return {"predictions": [], "notes": []}
        prediction = self.predict(table)
        answer: dict[str, Any] = {"predictions": self.labels(prediction)}
        if prediction.probabilities is not None:
            answer["classes"] = self.target.classes
            answer["probabilities"] = prediction.probabilities
        if prediction.scores is not None:
            answer["scores"] = prediction.scores
        if explain or self._has_details:
            answer |= self._details(table, explain)
        answer["notes"] = [*table.notes, *unseen_notes(table.unseen)]
        return answer

    def answer_together(self, tables: Sequence[Table]) -> dict[str, Any]:
        return self.answer(stacked(tables))

    def labels(self, prediction: Prediction) -> Array | list[Any]:
        if self.target.task != "classification":
            return prediction.values
        classes = self.target.classes
        return [classes[index] for index in prediction.values.tolist()]

    def reconstruct(self, coordinates: list[list[float]]) -> Matrix:
        """For a projection: the rows, in their own units, that these coordinates stand for."""
        expected = self.rehearse().values.shape[1]
        for number, row in enumerate(coordinates, 1):
            if len(row) != expected:
                raise InvalidInput(
                    f"Row {number} has {len(row)} coordinates. Send {expected} in each row."
                )
        prepared = self.estimator.reconstruct(np.array(coordinates))  # type: ignore[attr-defined]
        return self.plan.features.in_own_units(prepared)

    def rehearse(self) -> Prediction:
        """Predict a row of missing values, which any model must be able to do."""
        table = from_rows([dict.fromkeys(self.schema.names)], self.schema)
        self._details(table, explain=False)
        return self.predict(table)

    @cached_property
    def _has_details(self) -> bool:
        return type(self.estimator).details is not Estimator.details

    @cached_property
    def _cells_per_row(self) -> int:
        return len(self.schema.columns) if self.plan.sparse else len(self.plan.features.names)

    def _details(self, table: Table, explain: bool) -> dict[str, list[Any]]:
        X = self.plan.apply(table)
        details = self.estimator.details(X, self.legend)
        if not explain:
            return details
        if not (details := details | self.estimator.explain(X, self.legend)):
            raise InvalidInput(
                "This model cannot explain single answers. Leave out `explain`; "
                "an `evaluate` job gives the importance of each feature."
            )
        return details

    def _without_left_out(self, row: Any) -> Any:
        if not isinstance(row, list) or len(row) != len(self.offered):
            return row
        return [value for value, used in zip(row, self.offered.tolist(), strict=True) if used]


def load_model(algorithm: str, content: Bytes) -> FittedModel[Any]:
    estimator: Any = ALGORITHMS[algorithm].estimator
    return load(FittedModel[estimator], content)


def flat_positions(offered: Schema, used: Schema) -> Mask:
    kept = [column.name in used.by_name for column in offered.columns]
    return np.repeat(kept, [column.width or 1 for column in offered.columns])


def unseen_notes(unseen: dict[str, list[Label]]) -> list[str]:
    return [
        f'"{name}" has values that training did not see: {quoted(values, 5)}.'
        for name, values in unseen.items()
        if values
    ][:_MOST_UNSEEN_NOTES]
