"""Rosenblatt's perceptron, averaged."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

from pydantic import ConfigDict, Field

from app.ml.data import Data
from app.ml.optimize.mistakes import MistakeDriven, MistakeParams
from app.ml.run import Run


class PerceptronParams(MistakeParams):
    """A linear classifier that adds each row it gets wrong to its weights.

    If a straight boundary parts the classes it finds one. Its probabilities are a curve fitted
    afterwards to its scores, so prefer logistic regression when they matter. Its cost history is
    the share of rows mistaken in each pass.
    """

    model_config = ConfigDict(json_schema_extra={"examples": [{"name": "perceptron"}]})

    name: Literal["perceptron"] = "perceptron"
    search_grid: ClassVar[dict[str, list[Any]]] = {"max_iterations": [1, 3, 10, 30]}

    learning_rate: float = Field(
        1.0,
        ge=1e-9,
        le=1e9,
        description="The size of an update. It scales the weights and changes no answer.",
    )


@dataclass(frozen=True, eq=False)
class Perceptron(MistakeDriven[PerceptronParams]):
    @classmethod
    def fit(cls, data: Data, params: PerceptronParams, run: Run) -> Self:
        return cls.learn(data, params, run, params.learning_rate, multiplicative=False)
