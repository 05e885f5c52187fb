"""Where k-means starts: a weighted sample that stands in for a large table, and seeds from it.

The sample is a lightweight coreset (Bachem, Lucic and Krause, 2018): it favours remote rows, so a
small, distant cluster is not missed. Seeds come from greedy k-means++ (Arthur and Vassilvitskii).
"""

import numpy as np
import scipy

from app.arrays import Design, Matrix, dense
from app.ml.clustering.distances import distances_to, squared_lengths
from app.ml.data import Block, Data
from app.ml.run import Run
from app.ml.variances import require_measurable

_FEWEST_SAMPLE_ROWS = 4096
_SAMPLE_ROWS_PER_CLUSTER = 128
_ROWS_FOR_A_CENTRE = 64


def sample_size(rows: int, k: int) -> int:
    """All rows, unless a sample would be less than half of them."""
    size = max(_FEWEST_SAMPLE_ROWS, _SAMPLE_ROWS_PER_CLUSTER * k)
    return size if rows > 2 * size else rows


def coreset(data: Data, k: int, seed: int) -> Block:
    parts = list(data.map(_sample, sample_size(data.count, k) / data.count, seed))
    matrices = [part.X for part in parts]
    return Block(
        scipy.sparse.vstack(matrices, format="csr") if data.sparse else np.concatenate(matrices),
        np.concatenate([part.y for part in parts]),
        np.concatenate([part.weights for part in parts]),
        np.concatenate([part.rows for part in parts]),
    )


def _sample(block: Block, share: float, seed: int) -> Block:
    count = len(block.y)
    few = block.X[:: max(1, count // _ROWS_FOR_A_CENTRE)]
    centre = (np.full(few.shape[0], 1 / few.shape[0]) @ few)[None]
    remoteness = distances_to(block.X, centre, np.zeros(count, np.int64))
    typical = float(remoteness.mean())
    require_measurable(typical)
    if share == 1:
        return block.take(slice(None))
    chances = (remoteness + (typical or 1)) * block.weights
    chances *= share / chances.mean()
    kept = np.flatnonzero(np.random.default_rng([seed, block.rows[0]]).random(count) < chances)
    sample = block.take(kept)
    sample.weights = sample.weights / np.minimum(chances[kept], 1)
    return sample


def random_seeds(sample: Block, k: int, random: np.random.Generator) -> Matrix:
    chances = sample.weights / sample.weights.sum()
    return dense(sample.X[random.choice(len(chances), k, replace=k > len(chances), p=chances)])


class SpreadSeeds:
    """k-means++: each seed is the best of a few rows drawn by their distance from earlier seeds."""

    def __init__(self, sample: Block) -> None:
        self.sample = sample
        X = sample.X
        if isinstance(X, np.ndarray):
            self.X: Design = X - X[0]  # so that the squares below do not cancel
            self.lengths = squared_lengths(self.X)
        else:
            self.X, self.lengths = X, X.multiply(X).sum(axis=1)

    def draw(self, k: int, random: np.random.Generator, run: Run) -> Matrix:
        weights = self.sample.weights
        nearest = np.full(len(weights), np.inf)
        chances, trials, seeds = weights, 1, []
        for _ in range(k):
            ladder = np.cumsum(chances)
            candidates = np.searchsorted(ladder, random.random(trials) * ladder[-1])
            distances: Matrix = (-2 * dense(self.X[candidates])) @ self.X.T
            distances += self.lengths
            distances += self.lengths[candidates, None]
            np.minimum(distances, nearest, out=distances)
            best = np.argmin(distances @ weights)
            nearest = np.maximum(distances[best], 0)
            seeds.append(candidates[best])
            chances, trials = nearest * weights, 2 + int(np.log(k))
            run.report(0)
        return dense(self.sample.X[seeds])
