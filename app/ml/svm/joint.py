"""A linear SVM for many classes at once (Weston and Watkins, 1999).

Each row's own class must outscore every other by a margin. So all pairs of classes are parted, as
by one machine for each pair, while the model stays one set of weights for each class.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from app.arrays import Integers, Mask, Matrix, Vector
from app.ml.kernel import kernel
from app.ml.optimize.rows import Rows, row_add
from app.ml.svm.machine import Machine
from app.ml.svm.newton import Newton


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
        _to_leads(self.labels, scores)
        return scores.ravel()

    def _pull(self, amounts: Vector) -> Vector:
        pull = np.zeros((self.outputs, self.X.shape[1]))
        _add_contests(self._rows, self.labels, self.table(amounts), pull)
        return pull.T.ravel()

    def _curvature(self, inside: Integers, stiffness: Vector) -> Matrix:
        width, classes = self.X.shape[1], self.outputs
        rows, rivals = np.divmod(inside, classes)
        own = self.labels[rows]
        pairs = np.minimum(own, rivals) * classes + np.maximum(own, rivals)
        # NumPy sorts short integers by radix.
        order = np.argsort(pairs.astype(np.min_scalar_type(classes**2)), kind="stable")
        rows, stiffness, counts = rows[order], stiffness[order], np.bincount(pairs)
        blocks, ends = np.zeros((classes, classes, width, width)), counts.cumsum()
        for pair in np.flatnonzero(counts).tolist():
            some = slice(ends[pair] - counts[pair], ends[pair])
            blocks[divmod(pair, classes)] = super()._curvature(rows[some], stiffness[some])
        blocks[:] = -blocks - blocks.swapaxes(0, 1)
        blocks[np.diag_indices(classes)] = -blocks.sum(axis=1)
        return blocks.transpose(2, 0, 3, 1).reshape(width * classes, -1)


@kernel
def _to_leads(labels: Integers, scores: Matrix) -> None:
    """Replace each score by how far the row's own class is ahead of it."""
    for row in range(len(labels)):
        own = scores[row, labels[row]]
        for rival in range(scores.shape[1]):
            scores[row, rival] = own - scores[row, rival]


@kernel
def _add_contests(rows: Rows, labels: Integers, amounts: Matrix, pull: Matrix) -> None:
    """Each amount of a row draws its own class towards it, and pushes a rival away."""
    for row in range(len(labels)):
        total = 0.0
        for rival in range(len(pull)):
            if amounts[row, rival] != 0.0:
                row_add(rows, row, -amounts[row, rival], pull[rival])
                total += amounts[row, rival]
        if total != 0.0:
            row_add(rows, row, total, pull[labels[row]])
