"""Lloyd's iteration: assign each row to its nearest centroid, move each centroid to its mean."""

from dataclasses import dataclass
from uuid import UUID, uuid4

import numpy as np

from app.arrays import Design, Matrix, Vector, dense
from app.ml.caches import forget
from app.ml.clustering.assignment import COST, COUNT, WEIGHT, Assignment, Targets, targets_of
from app.ml.clustering.distances import central, distances_to
from app.ml.data import Block, Data
from app.ml.kernel import vector_kernel
from app.ml.run import Run
from app.ml.telling import largest
from app.ml.variances import require_measurable

_MOST_PATH_CELLS = 200_000
# Running sums are begun again once the cost is so small a share of what they have held.
_CANCELLED_SHARE = 1e-6
# A gain below this share of the cost is rounding.
_LEAST_TOLERANCE = 1e-20


@dataclass(frozen=True)
class Descent:
    centroids: Matrix
    sizes: Vector  # 0 for a centroid that no row is nearest to
    distortions: list[float]  # after each iteration
    path: list[Matrix]  # the centroids after each iteration, while they are few enough to keep
    converged: bool


def descend(data: Data, start: Matrix, max_iterations: int, tolerance: float, run: Run) -> Descent:
    clusters = _Clusters(data, start)
    distortions: list[float] = []
    path: list[Matrix] = []
    proposal, _ = clusters.propose()
    converged = False
    while not converged and len(distortions) < max_iterations:
        cost_before = clusters.cost
        clusters.move_to(proposal)
        distortions.append(clusters.cost / clusters.weight)
        if len(distortions) * proposal.size <= _MOST_PATH_CELLS:
            path.append(proposal)
        run.report(len(distortions) / max_iterations, distortions[-1])
        proposal, gain = clusters.propose()
        settled = gain <= max(tolerance, _LEAST_TOLERANCE) * clusters.cost
        converged = settled or clusters.cost >= cost_before
    clusters.forget()
    return Descent(clusters.targets.centroids, clusters.sizes, distortions, path, converged)


class _Clusters:
    """Centroids, and the sums over the rows that are nearest to each."""

    def __init__(self, data: Data, start: Matrix) -> None:
        self.data = data
        self.key = uuid4()
        self.origin = np.zeros(data.width) if data.sparse else central(start)
        self.largest_cost = 0.0
        self.move_to(start)

    def move_to(self, centroids: Matrix) -> None:
        self.targets = targets_of(centroids, self.origin, self.data.sparse)
        self.tally = self.data.sum(_tally, self.key, self.targets)
        self.sizes: Vector = np.empty(len(centroids))
        cost, self.weight = _read_tally(self.tally, self.sizes)
        self.cost = max(cost, 0.0)
        require_measurable(self.cost)
        self.largest_cost = max(self.largest_cost, self.cost)
        if self.cost < _CANCELLED_SHARE * self.largest_cost:
            self.forget()
            self.move_to(centroids)

    def propose(self) -> tuple[Matrix, float]:
        """The next centroids, and the least that moving there takes off the cost."""
        proposal = self.targets.centroids.copy()
        gain, empty = _move_to_means(self.tally, self.sizes, proposal)
        if empty:
            # Empty clusters start again at the rows that are served worst.
            found = list(self.data.map(_worst_served, self.key, self.targets, empty))
            costs = np.concatenate([costs for costs, _ in found])
            worst = _largest(costs, empty)
            rows = np.concatenate([dense(rows) for _, rows in found])
            proposal[np.flatnonzero(self.sizes == 0)[: len(worst)]] = rows[worst]
            gain += float(costs[worst].sum())
        return proposal, gain

    def forget(self) -> None:
        forget(self.data, self.key)
        self.largest_cost = 0.0


@vector_kernel
def _read_tally(tally: Matrix, sizes: Vector) -> tuple[float, float]:
    """Fill in each cluster's weight, and return the cost and the weight of all."""
    cost = weight = 0.0
    for cluster in range(len(sizes)):
        sizes[cluster] = tally[cluster, WEIGHT] * (tally[cluster, COUNT] > 0)
        cost += tally[cluster, COST]
        weight += sizes[cluster]
    return cost, weight


@vector_kernel
def _move_to_means(tally: Matrix, sizes: Vector, centroids: Matrix) -> tuple[float, int]:
    """Return what that takes off the cost, and how many clusters are empty and so stay."""
    gain, empty = 0.0, 0
    for cluster in range(len(sizes)):
        empty += sizes[cluster] == 0
        for column in range(centroids.shape[1] if sizes[cluster] else 0):
            step = tally[cluster, column] / sizes[cluster]
            centroids[cluster, column] += step
            gain += sizes[cluster] * step * step
    return gain, empty


def _largest(costs: Vector, count: int) -> list[int]:
    return [index for index in largest(costs, count) if costs[index] > 0]


def _assigned(block: Block, key: UUID, targets: Targets) -> Assignment:
    assignment = block.cache[key] = block.cache.get(key) or Assignment(block, targets.centroids)
    assignment.update(targets)
    return assignment


def _tally(block: Block, key: UUID, targets: Targets) -> Matrix:
    return _assigned(block, key, targets).tally


def _worst_served(block: Block, key: UUID, targets: Targets, count: int) -> tuple[Vector, Design]:
    clusters = _assigned(block, key, targets).pairs[:, 0]
    costs = block.weights * distances_to(block.X, targets.centroids, clusters)
    worst = _largest(costs, count)
    return costs[worst], block.X[worst]
