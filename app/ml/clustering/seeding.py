"""Where k-means starts: a weighted sample that stands in for a large table, and seeds from it.

The sample is a lightweight coreset (Bachem, Lucic and Krause, 2018): it favours remote rows, so a
small, distant cluster is not missed. Seeds come from greedy k-means++ (Arthur and Vassilvitskii).
"""

import numpy as np

from app.arrays import Integers, Matrix, Vector, dense
from app.ml.clustering.distances import central, distances_to, squared_lengths
from app.ml.data import Block, Data, joined
from app.ml.kernel import vector_kernel
from app.ml.run import Run
from app.ml.threads import parallel
from app.ml.variances import require_measurable

_FEWEST_SAMPLE_ROWS = 16_384
_SAMPLE_ROWS_PER_CLUSTER = 128
_ROWS_FOR_A_CENTRE = 64
_MOST_DISTANCES_AT_ONCE = 2**18
_MOST_STARTS_AT_ONCE = 5
# Fewer starts than this cannot make up for a bad seed, so each seed is chosen among more rows.
_CAREFUL_STARTS, _MOST_CAREFUL_PAIRS = 4, 2**19


def sample_size(rows: int, k: int) -> int:
    """All rows, unless a sample would be less than half of them."""
    size = max(_FEWEST_SAMPLE_ROWS, _SAMPLE_ROWS_PER_CLUSTER * k)
    return size if rows > 2 * size else rows


def coreset(data: Data, k: int, seed: int) -> Block:
    return joined(list(data.map(_sample, sample_size(data.count, k) / data.count, seed)))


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


def random_starts(sample: Block, k: int, restarts: int, run: Run) -> list[Integers]:
    """For each start, which rows of the sample are its seeds."""
    count, chances = len(sample.y), sample.weights / sample.weights.sum()
    return [run.random(each).choice(count, k, k > count, chances) for each in range(restarts)]


def spread_starts(sample: Block, k: int, restarts: int, run: Run) -> list[Integers]:
    """k-means++: each seed is the best of a few rows drawn by their distance from earlier seeds."""
    X, weights = sample.X, sample.weights
    trials = 2 + int(np.log(k))
    trials *= max(
        min(_CAREFUL_STARTS // restarts, _MOST_CAREFUL_PAIRS // trials // len(weights)), 1
    )
    if isinstance(X, np.ndarray):
        X = X - central(X)  # so that the squares below do not cancel
    lengths = squared_lengths(X) if isinstance(X, np.ndarray) else X.multiply(X).sum(axis=1)

    def draw(starts: Integers) -> Integers:
        chances = np.array([run.random(start).random(1 + (k - 1) * trials) for start in starts])
        nearest = np.full((len(starts), len(weights)), np.inf)
        ladders = np.tile(np.cumsum(weights), (len(starts), 1))
        seeds = np.empty((k, len(starts)), np.int64)
        room = np.empty((len(starts) * trials, len(weights)))
        for own_seeds, own_chances in zip(
            seeds, np.split(chances, range(1, chances.shape[1], trials), axis=1), strict=True
        ):
            heights = own_chances * ladders[:, -1:]
            candidates = np.array(list(map(np.ndarray.searchsorted, ladders, heights)))
            factors, products = -2 * dense(X[candidates.ravel()]), room[: candidates.size]
            if isinstance(X, np.ndarray):
                np.matmul(factors, X.T, out=products)
            else:
                products[:] = factors @ X.T
            _take_best(products, lengths, weights, candidates, nearest, ladders, own_seeds)
            run.report(0)
        return seeds.T

    # Starts that are drawn together share each pass over the rows.
    size = min(
        _MOST_STARTS_AT_ONCE, max(X.size, _MOST_DISTANCES_AT_ONCE) // (trials * len(weights))
    )
    groups = np.array_split(np.arange(restarts), -(-restarts // max(size, 1)))
    return [seeds for group in parallel(draw, groups) for seeds in group]


@vector_kernel
def _take_best(
    products: Matrix,
    lengths: Vector,
    weights: Vector,
    candidates: Integers,
    nearest: Matrix,
    ladders: Matrix,
    seeds: Integers,
) -> None:
    """For each start: the candidate that leaves the least cost, and each row's chance after it."""
    starts, trials = candidates.shape
    for start in range(starts):
        best, least = 0, np.inf
        for trial in range(trials):
            place, length, cost = start * trials + trial, lengths[candidates[start, trial]], 0.0
            for row in range(len(weights)):
                distance = products[place, row] + lengths[row] + length
                cost += weights[row] * min(distance, nearest[start, row])
            if cost < least:
                best, least = trial, cost
        seeds[start] = candidates[start, best]
        place, length, height = start * trials + best, lengths[seeds[start]], 0.0
        for row in range(len(weights)):
            distance = products[place, row] + lengths[row] + length
            nearest[start, row] = max(min(distance, nearest[start, row]), 0.0)
        for row in range(len(weights)):
            height += weights[row] * nearest[start, row]
            ladders[start, row] = height
