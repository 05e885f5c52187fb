"""The stages' networks, which learn from samples that are seen once and thrown away."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from app.arrays import Array, Matrix32
from app.ml.network.layers import (
    Layer,
    backward,
    forward,
    layers_of,
    parameter_count,
    random_start,
    to_slopes,
)
from app.ml.network.stochastic import adam_step
from app.ml.optimize.losses import SOFTMAX
from app.ml.stored import Stored

_BATCH = 192
_WEIGHT_DECAY = 0.05
# Subnormal slopes would slow every product that they enter.
_LEAST_SLOPE = 1e-9
_LARGEST_WEIGHT = 1e3
_MOST_LAYERS, _MOST_UNITS = 5, 2048


class Samples(NamedTuple):
    X: Matrix32
    y: Array  # a class for each row, or a row of numbers in which NaN is unknown


@dataclass(frozen=True, eq=False)
class Network(Stored):
    sizes: list[int]
    parameters: Array

    @cached_property
    def layers(self) -> list[Layer]:
        return layers_of(self.parameters, self.sizes)

    def scores(self, X: Matrix32) -> Matrix32:
        return forward(self.layers, "relu", X)[-1]

    def probabilities(self, X: Matrix32) -> Matrix32:
        scores = self.scores(X)
        odds: Matrix32 = np.exp(scores - scores.max(axis=1, keepdims=True))
        odds /= odds.sum(axis=1, keepdims=True)
        return odds

    def fits(self, inputs: int, outputs: int) -> bool:
        return (
            2 <= len(self.sizes) <= _MOST_LAYERS
            and all(0 < size <= _MOST_UNITS for size in self.sizes)
            and (self.sizes[0], self.sizes[-1]) == (inputs, outputs)
            and self.parameters.dtype == np.float32
            and self.parameters.shape == (parameter_count(self.sizes),)
            and bool((np.abs(self.parameters) < _LARGEST_WEIGHT).all())
        )


class Learner:
    """Changes its `network` in place, by Adam with decoupled weight decay."""

    def __init__(self, sizes: list[int], random: np.random.Generator) -> None:
        self.network = Network(sizes, random_start(sizes, "relu", random).astype(np.float32))
        self.random = random
        self.gradient = np.zeros_like(self.network.parameters)
        self.moments = np.zeros((2, len(self.gradient)), np.float32)
        self.steps = self.samples = 0

    def learn(self, parts: list[Samples], rate: float) -> float:
        """One pass. Gives the mean loss, each row's taken before it was learned from."""
        X, y = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
        point, layers = self.network.parameters, self.network.layers
        gradient = layers_of(self.gradient, self.network.sizes)
        batches = np.array_split(self.random.permutation(len(y)), max(len(y) // _BATCH, 1))
        total = 0.0
        for rows in batches:
            batch = X[rows]
            outputs = forward(layers, "relu", batch)
            loss, slopes = (_cross_entropy if y.ndim == 1 else _huber)(outputs[-1], y[rows])
            backward(layers, "relu", batch, outputs, slopes / np.float32(_BATCH), gradient)
            self.steps += 1
            adam_step(point, self.gradient, self.moments, self.steps, rate)
            total += loss
        point *= np.float32(1 - _WEIGHT_DECAY * rate * len(batches))
        self.samples += len(y)
        return total / max(len(y), 1)


def _cross_entropy(scores: Matrix32, classes: Array) -> tuple[float, Matrix32]:
    slopes = scores.astype(np.float64)
    loss = to_slopes(SOFTMAX, 0, classes.astype(np.float64), np.ones(len(classes)), slopes)
    slopes[np.abs(slopes) < _LEAST_SLOPE] = 0.0
    return loss, slopes.astype(np.float32)


def _huber(scores: Matrix32, targets: Array) -> tuple[float, Matrix32]:
    errors = np.where(np.isnan(targets), 0.0, scores - targets)
    slopes = errors.clip(-1.0, 1.0)
    return float((slopes * (errors - slopes / 2)).sum()), slopes.astype(np.float32)
