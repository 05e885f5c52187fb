"""A linear SVM for many classes at once (Weston and Watkins, 1999).

Each row's own class must outscore every other by a margin. So all pairs of classes are parted, as
by one machine for each pair, while the model stays one set of weights for each class.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from app.arrays import Integers, Mask, Matrix, Vector
from app.ml.svm.machine import Machine
from app.ml.svm.newton import Newton, Response


@dataclass(frozen=True, eq=False)
class Joint(Newton):
    """Its one machine has a margin for each row and class, and weights that end in intercepts."""

    labels: Integers

    def untrained(self, costs: Vector) -> list[Machine]:
        rivals = (costs[:, None] * (self.labels[:, None] != np.arange(self.outputs))).ravel()
        return [Machine.untrained(np.ones(len(rivals)), rivals, self.X.shape[1] * self.outputs)]

    def scores(self, machines: list[Machine], rows: Mask) -> Matrix:
        scores: Matrix = self.X @ self.table(machines[0].weights)
        return scores[rows]

    def table(self, point: Vector) -> Matrix:
        return point.reshape(-1, self.outputs)

    def solve(self, machine: Machine, tolerance: float, iterations: int) -> Iterator[float]:
        shortfalls = 1 - machine.scores
        yield from self._rounds(machine, machine.weights, shortfalls, tolerance, iterations)
        machine.scores = 1 - shortfalls

    def _margins(self, point: Vector) -> Vector:
        scores: Matrix = self.X @ self.table(point)
        return (np.take_along_axis(scores, self.labels[:, None], 1) - scores).ravel()

    def _pull(self, machine: Machine) -> Vector:
        signed = -self.table(machine.alphas)
        signed[np.arange(len(signed)), self.labels] = -signed.sum(axis=1)
        return np.ravel(self.X.T @ signed)

    def _respond(
        self, machine: Machine, shortfalls: Vector, anchors: Vector, pull: Vector, zone: float
    ) -> Response:
        costs, alphas = machine.costs, machine.alphas
        np.clip(anchors + costs / zone * shortfalls, 0.0, costs, out=alphas)
        pull[:] = self._pull(machine)
        drift = np.abs(shortfalls[alphas != anchors]).max(initial=0.0)
        inside = np.flatnonzero((alphas > 0) & (alphas < costs))
        return inside, float(drift), float(costs @ np.maximum(shortfalls, 0.0))

    def _curvature(self, inside: Integers, stiffness: Vector) -> Matrix:
        width, classes = self.X.shape[1], self.outputs
        rows, rivals = np.divmod(inside, classes)
        own = self.labels[rows]
        pairs = np.minimum(own, rivals) * classes + np.maximum(own, rivals)
        order, (present, counts) = np.argsort(pairs, kind="stable"), np.unique_counts(pairs)
        blocks = np.zeros((width, classes, width, classes))
        for pair, some in zip(present.tolist(), np.split(order, counts.cumsum()), strict=False):
            one, other = divmod(pair, classes)
            products = super()._curvature(rows[some], stiffness[some])
            blocks[:, one, :, one] += products
            blocks[:, other, :, other] += products
            blocks[:, one, :, other] = blocks[:, other, :, one] = -products
        return blocks.reshape(width * classes, -1)
