"""Each input as a small integer, so that finding a split is filling a histogram.

An input with no more distinct values than bins gets a bin for each, and splits exactly as in CART.
Every input has one more bin, its last, for missing values.
"""

from typing import NamedTuple

import numpy as np

from app.arrays import Array, Design, Mask, Matrix, Vector
from app.ml.data import Block, Data
from app.ml.kernel import kernel
from app.ml.run import Run
from app.ml.threads import parallel
from app.ml.trees.inputs import Inputs

SAMPLE_CELLS = 2**24
_MOST_SAMPLE_ROWS = 100_000
_SAMPLE_STREAM = 2
_CHUNK_CELLS = 2**17
# Sorting fewer values takes less time than threads lose in waiting for each other.
_SHARED_ROWS = 20_000
# Finer bins would let a tree tell a ranked category's folds apart.
_RANKING_BINS = 40
# Bins are even in a blend of rows, distinct values and distance. The second keeps one much-repeated
# value from using them up, and the third gives a thin tail bins of its own.
_BY_ROWS, _BY_VALUES, _BY_DISTANCE = 0.45, 0.4, 0.15


class Bins(NamedTuple):
    by_row: Array  # (rows, inputs) of uint16, for filling histograms
    by_input: Array  # its transpose, for dividing rows
    starts: Array  # where each input's bins begin among all bins, then their total; uint32
    lows: Vector  # the least value in each bin
    highs: Vector
    categorical: Mask  # by input: whether it is split by subsets


def make_bins(
    data: Data, inputs: Inputs, stand_ins: dict[int, Vector], most: int, run: Run
) -> Bins:
    width = len(inputs.columns)
    share = min(_MOST_SAMPLE_ROWS, SAMPLE_CELLS / width) / data.count
    samples = list(data.map(_sample, inputs, share, run.seed))
    levels = data.legend.features.levels
    categorical = np.isin(inputs.columns, list(levels))
    categorical[list(stand_ins)] = False

    def ranges_of(index: int) -> tuple[Vector, Vector]:
        if index in stand_ins:
            return _ranges(
                stand_ins[index], min(most, _RANKING_BINS + 4 * len(data.legend.target.classes))
            )
        if categorical[index]:
            codes = np.append(np.arange(len(levels[inputs.columns[index]])), np.inf)
            return codes, codes
        return _ranges(np.concatenate([sample[index] for sample in samples]), most)

    each_input = parallel if data.count * min(share, 1) >= _SHARED_ROWS else map
    ranges = list(each_input(ranges_of, range(width)))
    samples.clear()
    starts = np.cumsum([0] + [len(lows) for lows, _ in ranges]).astype(np.uint32)
    lows, highs = (np.concatenate(each) for each in zip(*ranges, strict=True))
    # Adding zero rids the edges of -0.0, whose sign would mislead the search.
    edges = np.append(_midpoint(highs[:-1], lows[1:]), np.inf) + 0.0
    by_input, done = np.empty((width, data.count), np.uint16), 0
    for codes in data.map(_encode_block, inputs, starts, edges):
        by_input[:, done : done + codes.shape[1]] = codes
        done += codes.shape[1]
    for index, values in stand_ins.items():
        own = by_input[index : index + 1]
        _encode(values[:, None], starts[index:], edges, own, 0, np.empty(len(values)))
    return Bins(np.ascontiguousarray(by_input.T), by_input, starts, lows, highs, categorical)


def _midpoint(below: Vector, above: Vector) -> Vector:
    """A threshold that `below` meets and `above` exceeds, even where no number lies between."""
    middle = below / 2 + above / 2
    return np.where(middle < above, middle, below)


def _chunks(X: Design, inputs: Inputs) -> list[slice]:
    size = max(1, _CHUNK_CELLS // len(inputs.columns))
    return [slice(start, start + size) for start in range(0, X.shape[0], size)]


def _sample(block: Block, inputs: Inputs, share: float, seed: int) -> Matrix:
    """About `share` of the rows, as (inputs, rows)."""
    X = block.X
    if share < 1:
        random = np.random.default_rng([seed, _SAMPLE_STREAM, block.rows[0]])
        X = X[np.flatnonzero(random.random(len(block.y)) < share)]
    sample = np.empty((len(inputs.columns), X.shape[0]))
    for chunk in _chunks(X, inputs):
        sample[:, chunk] = inputs.apply(X[chunk]).T
    return sample


def _ranges(values: Vector, most: int) -> tuple[Vector, Vector]:
    """The least and the greatest value of each bin. Infinity stands for the missing one."""
    ordered = np.sort(values)
    ordered = ordered[: ordered.searchsorted(np.nan)]
    if not len(ordered):
        ordered = np.zeros(1)
    firsts = np.concatenate(([True], ordered[1:] != ordered[:-1])).nonzero()[0]
    if len(firsts) > most:
        distinct = ordered[firsts] / max(-ordered[0], ordered[-1])
        place = firsts * (_BY_ROWS / len(ordered))
        place += np.arange(len(firsts)) * (_BY_VALUES / (len(firsts) - 1))
        place += (distinct - distinct[0]) / (distinct[-1] - distinct[0]) * _BY_DISTANCE
        marked = np.zeros(len(firsts), np.bool_)
        marked[place.searchsorted(np.arange(most) * (place[-1] / most))] = True
        firsts = firsts[marked]
    lows = np.concatenate((ordered[firsts], [np.inf]))
    return lows, np.concatenate((ordered[firsts[1:] - 1], [ordered[-1], np.inf]))


def _encode_block(block: Block, inputs: Inputs, starts: Array, edges: Vector) -> Array:
    codes = np.empty((len(inputs.columns), len(block.y)), np.uint16)
    for chunk in _chunks(block.X, inputs):
        values = inputs.apply(block.X[chunk])
        _encode(values, starts, edges, codes, chunk.start, np.empty(len(values)))
    return codes


@kernel
def _encode(
    values: Matrix, starts: Array, edges: Vector, codes: Array, offset: int, column: Vector
) -> None:
    """Binary search, one halving at a time for all rows, so that no row waits on its last step."""
    for index in range(values.shape[1]):
        own = codes[index, offset : offset + len(values)]
        bounds = edges[starts[index] : starts[index + 1]]
        for row in range(len(own)):
            column[row], own[row] = values[row, index], 0
        span = len(bounds) - 1
        while span > 1:
            half = span // 2
            probes = bounds[half - 1 :]
            for row in range(len(own)):
                # The sign bit as a mask: a comparison would be compiled to a branch.
                own[row] += half & (np.float64(probes[own[row]] - column[row]).view(np.int64) >> 63)
            span -= half
        for row in range(len(own)):
            if column[row] != column[row]:
                own[row] = len(bounds) - 1
