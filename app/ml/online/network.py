"""A neural network by stochastic gradient descent, one row a step.

The first layer has a row of weights for each feature, so new features and words just add rows,
and each starts with long steps. No step goes further than would remove the row's loss.
"""

import zlib
from collections.abc import Mapping
from itertools import chain, pairwise
from typing import Any

import numpy as np
import scipy

from app.arrays import Array, Matrix, Vector
from app.ml.estimator import Prediction
from app.ml.legend import Target
from app.ml.network.layers import Layer, backward, forward, layers_of, random_start
from app.ml.online.learner import Batch, Features, Learner, Lesson
from app.ml.online.scaling import (
    CLIP,
    FARTHEST_TARGET,
    MEAN,
    STATISTICS,
    VARIANCE,
    inherited,
    observe_scale,
    standardised,
)
from app.ml.online.state import Draft
from app.ml.optimize.losses import SOFTMAX, SQUARED, row_loss
from app.ml.probabilities import likeliest, softmax
from app.tables.table import Table

_FIRST_RATE, _LEAST_RATE = 0.5, 0.004
_WORST_LOSS = 20.0
# The first column of the inputs' table counts the steps that each has taken.
_STEPS = 0


class NetworkLearner(Learner):
    honours = frozenset({"task", "hidden_layers", "activation", "learning_rate"})
    keeps_plan = True
    vocabulary = 2**12

    def start(self, draft: Draft, side_tables: Mapping[str, Table]) -> None:
        if self.origin is None:
            sizes = [1, *self.params.hidden_layers, 1]
            layers = layers_of(
                random_start(sizes, self.params.activation, np.random.default_rng(0)), sizes
            )
            # The first layer's bends are spread over the standardised range.
            layers[0].biases[:] /= np.abs(layers[0].biases).max() or 1.0
            # Outputs start at zero, as those of classes that come later will.
            layers[-1].weights[:] = 0.0
        else:
            layers = self._inherit(draft)
        for index, (weights, biases) in enumerate(layers):
            draft.block(f"biases_{index}", 1, len(biases))[:] = biases
            if index:
                draft.block(f"layer_{index}", *weights.shape)[:] = weights

    def _inherit(self, draft: Draft) -> list[Layer]:
        assert self.origin
        network = self.origin.estimator
        layers, architecture = list(network.layers), network.architecture
        if self.origin.legend.target.binary:
            # The lone score becomes the positive class's, beside a zero for the other.
            place = np.arange(2) == architecture.positive
            layers[-1] = Layer(layers[-1].weights * place, layers[-1].biases * place)
        weights = layers[0].weights
        inputs = draft.rows("inputs", np.arange(len(weights)) + 1, 1 + weights.shape[1])
        draft.vector("steps", 1)[0] = inputs[:, _STEPS] = (_FIRST_RATE / _LEAST_RATE) ** 2
        inputs[:, 1:] = weights
        scale = np.array([[architecture.target_offset], [architecture.target_scale]])
        draft.block("target", 1, STATISTICS)[:] = inherited(self.origin.examples, *scale)
        return layers

    def run(self, draft: Draft, batch: Batch, lesson: Lesson) -> Prediction:
        sizes = [*self.params.hidden_layers, max(lesson.classes, 1)]
        inputs = draft.rows("inputs", batch.features.slots, 1 + sizes[0])
        weights = [inputs[:, 1:]] + [
            draft.block(f"layer_{index}", *sizes[index - 1 : index + 1])
            for index in range(1, len(sizes))
        ]
        layers = [
            Layer(each, draft.vector(f"biases_{index}", sizes[index]))
            for index, each in enumerate(weights)
        ]
        target = draft.block("target", 1, STATISTICS)
        if self.origin is None:
            batch.rows.values.clip(-CLIP, CLIP, out=batch.rows.values)
        if lesson.learning:
            walk = _Walk(self, layers, inputs[:, _STEPS], draft.vector("steps", 1), target)
            scores = walk.learn(batch, lesson)
        else:
            X = scipy.sparse.csr_array(tuple(batch.rows), (batch.count, len(inputs)))
            scores = self.in_own_units(forward(layers, self.params.activation, X)[-1], target)
        return Prediction(scores[:, 0]) if self.task == "regression" else likeliest(softmax(scores))

    def in_own_units(self, scores: Matrix, target: Matrix) -> Matrix:
        if self.task != "regression":
            return scores
        numbers: Matrix = target[0, MEAN] + scores * np.sqrt(target[0, VARIANCE])
        return numbers

    def rates(self, steps: Vector) -> Vector:
        first, least = self.settings.rates() or (_FIRST_RATE, _LEAST_RATE)
        return np.maximum(first / np.sqrt(steps), least)

    def summary(self, draft: Draft, features: Features, target: Target) -> dict[str, Any]:
        sizes = [len(features.keys), *self.params.hidden_layers, max(len(target.classes), 1)]
        return {"layers": sizes, "activation": self.params.activation}


class _Walk:
    """One batch's rows in turn, on the copies of the weights that the draft holds."""

    def __init__(
        self,
        learner: NetworkLearner,
        layers: list[Layer],
        seen: Vector,
        steps: Vector,
        target: Matrix,
    ) -> None:
        self._learner, self._layers = learner, layers
        self._seen, self._steps, self._target = seen, steps, target

    def learn(self, batch: Batch, lesson: Lesson) -> Matrix:
        learner, (values, columns, starts) = self._learner, batch.rows
        answers = np.full((batch.count, len(self._layers[-1].biases)), -np.inf)
        for row, (start, stop) in enumerate(pairwise(starts.tolist())):
            # Two words that are hashed alike are one input.
            used, first, place = np.unique(
                columns[start:stop], return_index=True, return_inverse=True
            )
            order = first.argsort()
            used, x = used[order], np.bincount(place, values[start:stop])[None, order]
            known = int(lesson.known[row])
            scores = forward(self._view(used, known), learner.params.activation, x)[-1]
            answers[row, :known] = learner.in_own_units(scores, self._target)
            if lesson.weights[row]:
                self._wake(used, batch.features)
                self._step(used, x.clip(-CLIP, CLIP), lesson.y[row], lesson.weights[row], known)
        return answers

    def _view(self, used: Array, outputs: int) -> list[Layer]:
        """The layers for these inputs and outputs. Only the first layer's weights are a copy."""
        layers = [Layer(self._layers[0].weights[used], self._layers[0].biases), *self._layers[1:]]
        layers[-1] = Layer(layers[-1].weights[:, :outputs], layers[-1].biases[:outputs])
        return layers

    def _wake(self, used: Array, features: Features) -> None:
        """Give new inputs random weights that depend on their names alone.

        In a trained network they start at zero, since its units differ already.
        """
        weights = self._layers[0].weights
        if self._learner.origin is None and len(self._layers) > 1:
            for feature in used[self._seen[used] == 0].tolist():
                random = np.random.default_rng(zlib.crc32(features.keys[feature].encode()))
                weights[feature] = random.normal(0, len(used) ** -0.5, weights.shape[1])
        self._seen[used] += 1
        self._steps += 1

    def _step(self, used: Array, x: Matrix, y: float, weight: float, outputs: int) -> None:
        learner, layers = self._learner, self._view(used, outputs)
        signals = forward(layers, learner.params.activation, x)
        slopes = signals[-1].copy()
        if learner.task == "regression":
            wanted = min(max(standardised(self._target, 0, y), -CLIP), CLIP)
            observe_scale(self._target, 0, y, FARTHEST_TARGET)
            loss = row_loss(SQUARED, wanted, 0, slopes[0])
        else:
            loss = row_loss(SOFTMAX, y, 0, slopes[0])
        gradient = [Layer(*(np.empty(part.shape) for part in layer)) for layer in layers]
        backward(layers, learner.params.activation, x, signals, slopes, gradient)
        rate = learner.rates(self._steps)
        parts = list(chain.from_iterable(gradient))
        moves = [parts[0] * learner.rates(self._seen[used])[:, None]]
        moves += [part * rate for part in parts[1:]]
        gain = sum(np.vdot(move, part) for move, part in zip(moves, parts, strict=True))
        size = min(weight, min(loss, _WORST_LOSS) / gain) if gain > 0 else 0.0
        self._layers[0].weights[used, : moves[0].shape[1]] -= size * moves[0]
        _, *views = chain.from_iterable(layers)
        for view, move in zip(views, moves[1:], strict=True):
            view -= size * move
