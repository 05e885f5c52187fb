"""The weights of any linear model: scoring, and telling them in the data's own units."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from app.arrays import Design, Integers, Matrix, Vector
from app.ml.explanations import explanations
from app.ml.legend import Features, Kind, Legend
from app.ml.stored import Stored
from app.ml.telling import largest, telling_words

_MOST_COEFFICIENTS_SHOWN = 5000


@dataclass(frozen=True, eq=False)
class LinearWeights(Stored):
    """One output for a number or for the positive of two classes, else one for each class."""

    weights: Matrix  # (features, outputs), on the prepared features
    intercepts: Vector  # (outputs,)

    def scores(self, X: Design) -> Matrix:
        scores: Matrix = X @ self.weights + self.intercepts
        return scores

    def summary(self, legend: Legend) -> dict[str, Any]:
        outputs = [self._output_summary(index, legend) for index in range(len(self.intercepts))]
        return {key: by_class([each[key] for each in outputs], legend) for key in outputs[0]}

    def shown(self, output: int) -> Integers:
        """The features that a summary lists: all, or of very many those that weigh most."""
        return np.sort(largest(np.abs(self.weights[:, output]), _MOST_COEFFICIENTS_SHOWN))

    def through_origin(self, features: Features) -> "LinearWeights":
        """With the intercepts that are zero in the data's own units."""
        intercepts = [each / features.scale @ features.offset for each in self.weights.T]
        return LinearWeights(self.weights, np.array(intercepts))

    def explain(self, X: Design, legend: Legend) -> dict[str, list[Any]]:
        """With many classes, each row explains the score of its best class."""
        best = self.scores(X).argmax(axis=1)
        if isinstance(X, np.ndarray):
            contributions = X * self.weights.T[best]
        else:
            contributions = X.copy()
            contributions.data *= self.weights[X.indices, np.repeat(best, np.diff(X.indptr))]
        return explanations(self.intercepts[best], contributions, legend.features)

    def _output_summary(self, output: int, legend: Legend) -> dict[str, Any]:
        features = legend.features
        coefficients = self.weights[:, output] / features.scale
        shown = self.shown(output)
        summary: dict[str, Any] = {
            "intercept": float(self.intercepts[output] - coefficients @ features.offset),
            "coefficients": {features.names[index]: float(coefficients[index]) for index in shown},
        }
        words = np.flatnonzero(features.kinds == Kind.WORD)
        if len(words):
            summary["telling_words"] = telling_words(coefficients[words], words, features)
        return summary


def by_class(values: list[Any], legend: Legend) -> Any:
    """A value for each output, under its class's label unless there is only one."""
    if len(values) == 1:
        return values[0]
    return dict(zip(map(str, legend.target.classes), values, strict=True))
