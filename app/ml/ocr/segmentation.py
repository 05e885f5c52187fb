"""The second stage: a sliding classifier says where characters part, and where words do."""

from typing import NamedTuple

import numpy as np

from app.arrays import Integers, Mask, Matrix, Vector
from app.ml.ocr.chance import Chance
from app.ml.ocr.features import STRIP_CHANNELS, Gradients
from app.ml.ocr.networks import Network, Samples

_HALF = np.array([1.5, 3.5, 6.5, 11, 18, 30])
_EDGES = np.concatenate([-_HALF[::-1], [0], _HALF])
# A class is the sum of those of these that hold for the column.
_SPLIT, _SPACE = 1, 2
INPUTS, OUTPUTS = (len(_EDGES) - 1) * STRIP_CHANNELS, 4

# In columns. A character's cell ends midway to the next, or this far from its ink.
CELL_MARGIN = 4.5
_SPLIT_WIDTH = 1.3
_WIDEST_CHARACTER = 38
_MOST_PIECES = 5
_FAINTEST_SPLIT = 0.03
_SPLIT_WEIGHT = 0.5
# A split is spread over neighbouring columns, so its peak stays under 1.
_SUREST_SPLIT = 0.9
# In nats: a segment may span one sure split, but not two.
_LEAST_WHOLE = -3.2


class Lattice(NamedTuple):
    """Candidate cuts, and the segments between them that may each be one character."""

    cuts: Vector  # columns, in order
    spaces: Vector  # for each cut, the probability that it lies between words
    starts: Integers  # for each segment, in the order of their ends
    ends: Integers
    scores: Vector  # log probability of its last cut, and of no cut inside it

    @property
    def spans(self) -> Matrix:
        return np.column_stack([self.cuts[self.starts], self.cuts[self.ends]])


def find_cuts(network: Network, gradients: Gradients) -> Lattice:
    columns = np.arange(gradients.width, dtype=np.float64)
    classes = network.probabilities(gradients.around(columns, _EDGES)).astype(np.float64)
    split = classes[:, _SPLIT] + classes[:, _SPLIT + _SPACE]
    before, here, after = split[:-2], split[1:-1], split[2:]
    peaks = np.flatnonzero((here > before) & (here >= after) & (here > _FAINTEST_SPLIT))
    mass = before[peaks] + here[peaks] + after[peaks]
    places = np.concatenate([[0], peaks + 1 + (after - before)[peaks] / mass, columns[-1:]])
    sure = np.concatenate([[0.5], np.minimum(mass / 2, _SUREST_SPLIT), [0.5]])
    starts, ends = segments_between(places)
    skipped = np.log1p(-sure).cumsum()
    whole = skipped[ends - 1] - skipped[starts]
    scores, kept = _SPLIT_WEIGHT * (np.log(sure[ends]) + whole), whole > _LEAST_WHOLE
    spaces = np.interp(places, columns, classes[:, _SPACE] + classes[:, _SPLIT + _SPACE])
    return Lattice(places, spaces, starts[kept], ends[kept], scores[kept])


def segments_between(cuts: Vector) -> tuple[Integers, Integers]:
    ends, pieces = np.divmod(np.arange(len(cuts) * _MOST_PIECES), _MOST_PIECES)
    starts = ends - pieces - 1
    narrow = cuts[ends] - cuts[np.maximum(starts, 0)] <= _WIDEST_CHARACTER
    kept = (starts >= 0) & (narrow | (pieces == 0))
    return starts[kept], ends[kept]


def cells_of(ink: Matrix) -> Matrix:
    """Where the cuts belong, given the first and last column of each character's ink."""
    cells: Matrix = ink + np.array([-CELL_MARGIN, CELL_MARGIN])
    midway = (ink[:-1, 1] + ink[1:, 0]) / 2
    cells[1:, 0] = np.maximum(cells[1:, 0], midway)
    cells[:-1, 1] = np.minimum(cells[:-1, 1], midway)
    return cells


def samples(gradients: Gradients, ink: Matrix, spaced: Mask, random: Chance) -> Samples:
    generator = random.arrays
    columns = generator.uniform(0, gradients.width - 1, gradients.width // 5 + 1)
    off = np.abs(columns[:, None] - cells_of(ink).ravel()).min(axis=1, initial=np.inf)
    split = generator.random(len(columns)) < np.exp(-((off / _SPLIT_WIDTH) ** 4))
    following = np.searchsorted(ink.mean(axis=1), columns)
    space = np.append(spaced, True)[following]
    space &= ~((columns[:, None] > ink[:, 0] + 1) & (columns[:, None] < ink[:, 1] - 1)).any(axis=1)
    return Samples(gradients.around(columns, _EDGES), _SPLIT * split + _SPACE * space)
