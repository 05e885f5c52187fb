"""A network's cost, (Σ loss + l2/2·‖w‖²) / m, as a sum over blocks."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from app.arrays import Array, Design, Vector
from app.ml.data import Block, Data
from app.ml.estimator import Prediction
from app.ml.network.layers import (
    Activation,
    Layer,
    backward,
    forward,
    layers_of,
    parameter_count,
    to_slopes,
    weight_count,
)
from app.ml.optimize.losses import SQUARED
from app.ml.probabilities import from_scores, likeliest
from app.ml.stored import Stored

CHUNK_ROWS = 1024
# Multiplications in one pass from which single precision, at twice the speed, is worth having.
_SINGLE_PRECISION_WORK = 10**7
_CHECKED_ROWS = 20
_CHECKED_PER_ARRAY = 30
_NUDGE = 1e-6


@dataclass(frozen=True, eq=False)
class Architecture(Stored):
    """All that defines a network apart from its parameters."""

    sizes: list[int]  # from the features to the outputs
    activation: Activation
    loss: int
    positive: int  # the class of which a lone score speaks
    # The network learns (y - target_offset) / target_scale.
    target_offset: float
    target_scale: float

    def targets(self, y: Vector) -> Vector:
        return y / self.target_scale - self.target_offset / self.target_scale

    def predict(self, layers: list[Layer], X: Design) -> Prediction:
        starts = range(0, X.shape[0], CHUNK_ROWS)
        chunks = [X[start : start + CHUNK_ROWS] for start in starts] if len(starts) > 1 else [X]
        scores = np.concatenate([forward(layers, self.activation, each)[-1] for each in chunks])
        if self.loss == SQUARED:
            return Prediction(scores[:, 0] * self.target_scale + self.target_offset)
        return likeliest(from_scores(scores, self.positive))

    def backpropagate(
        self,
        layers: list[Layer],
        X: Design,
        targets: Vector,
        weights: Vector,
        gradient: list[Layer] | None,
    ) -> float:
        """The weighted sum of the rows' losses. Fills `gradient`, if given, with its gradient."""
        outputs = forward(layers, self.activation, X)
        slopes = outputs[-1].astype(np.float64)
        total = to_slopes(self.loss, self.positive, targets, weights, slopes)
        if gradient:
            backward(layers, self.activation, X, outputs, slopes.astype(X.dtype), gradient)
        return total


@dataclass(frozen=True, eq=False)
class NetworkObjective:
    data: Data
    architecture: Architecture
    l2: float
    exact: bool = False

    @property
    def total_weight(self) -> float:
        return self.data.totals.weight

    @cached_property
    def _precision(self) -> type:
        work = self.data.count * parameter_count(self.architecture.sizes)
        return np.float64 if self.exact or work < _SINGLE_PRECISION_WORK else np.float32

    def __call__(self, point: Vector) -> tuple[float, Vector]:
        total, gradient = self._sums(point, with_gradient=True)
        penalised = point[: weight_count(self.architecture.sizes)]
        gradient[: len(penalised)] += self.l2 * penalised
        gradient /= self.total_weight
        return total / self.total_weight + self.penalty(point), gradient

    def penalty(self, point: Vector) -> float:
        penalised = point[: weight_count(self.architecture.sizes)]
        return self.l2 / 2 * float(penalised @ penalised) / self.total_weight

    def cost(self, point: Vector) -> float:
        return self._sums(point, with_gradient=False)[0] / self.total_weight + self.penalty(point)

    def _sums(self, point: Vector, with_gradient: bool) -> tuple[float, Vector]:
        parameters: Array = point.astype(self._precision, copy=False)
        return self.data.sum(_block_sums, self.architecture, parameters, with_gradient)


def _block_sums(
    block: Block, architecture: Architecture, parameters: Array, with_gradient: bool
) -> tuple[float, Vector]:
    layers = layers_of(parameters, architecture.sizes)
    total, gradient = 0.0, np.zeros(len(parameters) if with_gradient else 0)
    part = np.empty_like(parameters)
    part_layers = layers_of(part, architecture.sizes) if with_gradient else None
    with np.errstate(all="ignore"):
        for chunk in block.chunks(CHUNK_ROWS):
            X, targets = chunk.X.astype(part.dtype, copy=False), architecture.targets(chunk.y)
            total += architecture.backpropagate(layers, X, targets, chunk.weights, part_layers)
            if with_gradient:
                gradient += part
    return total, gradient


def check_gradient(
    objective: NetworkObjective, point: Vector, random: np.random.Generator
) -> dict[str, Any]:
    """Compare backpropagation with two-sided differences, on some rows and some of every array."""
    data, sizes = objective.data, objective.architecture.sizes
    chosen = np.zeros(data.count, np.bool_)
    chosen[random.permutation(np.flatnonzero(data.weights))[:_CHECKED_ROWS]] = True
    sample = replace(objective, data=data.subset(chosen), l2=objective.l2 * chosen.mean())
    sample = replace(sample, exact=True)
    places = np.concatenate(
        [
            random.permutation(array.ravel())[:_CHECKED_PER_ARRAY]
            for layer in layers_of(np.arange(len(point)), sizes)
            for array in layer
        ]
    )
    analytic, numerical = sample(point)[1][places], np.empty(len(places))
    for position, place in enumerate(places):
        nudge = np.zeros(len(point))
        nudge[place] = _NUDGE
        rise = sample.cost(point + nudge) - sample.cost(point - nudge)
        numerical[position] = rise / (2 * _NUDGE)
    gap, size = np.linalg.norm(analytic - numerical), np.linalg.norm(analytic + numerical)
    return {"relative_difference": float(gap / (size or 1.0)), "parameters_checked": len(places)}
