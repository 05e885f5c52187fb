"""A live version at one moment, for the jobs that run a model over a whole dataset."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from app.arrays import Vector
from app.errors import InvalidInput, quoted
from app.ml.estimator import Prediction
from app.ml.legend import Target
from app.ml.online.model import LiveModel
from app.ml.online.sheet import Sheet
from app.ml.online.state import State
from app.tables.raw import name_key
from app.tables.table import Column, Schema, Table


@dataclass(frozen=True)
class Scorer:
    """Has what those jobs use of a `FittedModel`, but for the plan and the estimator."""

    model: LiveModel
    state: State
    schema: Schema  # the dataset's own columns that the model reads
    target: Target
    target_column: Column | None
    typical: Vector

    @classmethod
    def of(cls, model: LiveModel, state: State, dataset: Schema) -> Self:
        outline, name = state.read(model.outline), model.blueprint.target
        features = state.read(model.columns)
        read = set(map(name_key, features))
        schema = Schema(columns=[each for each in dataset.columns if name_key(each.name) in read])
        if not schema.columns:
            raise InvalidInput(
                f"The dataset has none of the columns that the model learned: {quoted(features)}."
                if features
                else "This model has learned nothing yet. Send it rows through `learn` first."
            )
        classes, column = outline["classes"] or [], None
        if name and model.task == "anomaly":
            trained = model.fitted.target_column if model.fitted else None
            column = trained or Column(name=name, type="boolean", levels=[False, True])
            classes = column.levels
        elif name:
            column = Column(name=name, type="category" if classes else "number", levels=classes)
        positive = classes.index(outline["positive"]) if outline["positive"] in classes else 1
        target = Target(model.task, name, classes, positive)
        return cls(model, state, schema, target, column, state.read(model.typical))

    def predict(self, table: Table) -> Prediction:
        answer = self.model.answer(self.state, Sheet.of_table(table))
        values = answer["predictions"]
        if "classes" in answer:
            places = {label: place for place, label in enumerate(answer["classes"])}
            values = np.array([places[label] for label in values], np.int64)
        return Prediction(values, answer.get("probabilities"), answer.get("scores"))
