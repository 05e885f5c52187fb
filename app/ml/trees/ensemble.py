"""Fitted trees as one array of nodes: scoring rows, and telling what each feature added."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from app.arrays import Array, Design, Integers, Matrix, Vector
from app.ml.estimator import Prediction
from app.ml.explanations import explanations
from app.ml.kernel import kernel
from app.ml.legend import Legend
from app.ml.probabilities import likeliest
from app.ml.stored import Stored
from app.ml.telling import largest
from app.ml.threads import parallel
from app.ml.trees.grow import Tree
from app.ml.trees.inputs import Inputs
from app.ml.trees.training import TrainingSet

# Numbers up to `threshold` go left. Where `members` is not 0, the levels whose bits it has do.
NODE = np.dtype(
    [
        ("threshold", np.float64),
        ("members", np.int64),
        ("left", np.int32),  # the right child follows the left; 0 in a leaf
        ("input", np.int32),
        ("missing_left", np.bool_),
    ],
    align=True,
)
_CHUNK_ROWS = 2048
_ROWS_ABREAST = 256
_MOST_IMPORTANCES_SHOWN = 200


@dataclass(frozen=True, eq=False)
class Ensemble(Stored):
    """A row's scores are `base` plus the values of the leaves that it reaches."""

    inputs: Inputs
    nodes: Array  # of NODE
    values: Matrix  # (nodes, outputs of one tree)
    roots: Integers
    first_outputs: Integers  # the first score to which each tree adds
    base: Vector
    gains: Vector  # by input, summed over its splits

    @classmethod
    def of(
        cls,
        training: TrainingSet,
        trees: Sequence[Tree],
        base: Vector,
        factor: float,
        first_outputs: Integers | None = None,
    ) -> Self:
        """Each tree's values count `factor` times. Scores come out in the target's own units."""
        bins, sizes = training.bins, [len(tree.nodes) for tree in trees]
        roots = np.cumsum([0, *sizes[:-1]])
        nodes, gains = np.zeros(sum(sizes), NODE), np.zeros(len(bins.categorical))
        for tree, root in zip(trees, roots, strict=True):
            _finish(tree.nodes, bins.starts, bins.lows, bins.highs, root, nodes, gains)
        values = np.concatenate([tree.values for tree in trees])
        values *= factor * training.scale
        if first_outputs is None:
            first_outputs = np.zeros(len(trees), np.int64)
        base = base * training.scale + training.offset
        return cls(training.inputs, nodes, values, roots, first_outputs, base, gains)

    def scores(self, X: Design) -> Matrix:
        if X.shape[0] > _CHUNK_ROWS:
            starts = range(0, X.shape[0], _CHUNK_ROWS)
            parts = parallel(lambda start: self.scores(X[start : start + _CHUNK_ROWS]), starts)
            return np.concatenate(list(parts))
        scores = np.empty((X.shape[0], len(self.base)))
        trees = (self.nodes, self.values, self.roots, self.first_outputs)
        lanes = np.empty((3, _ROWS_ABREAST), np.uint32)
        _score(*trees, self.base, self.inputs.apply(X), lanes, scores)
        return scores

    def importances(self, legend: Legend) -> dict[str, float]:
        """Each of the user's columns' share of all that the splits gained, largest first."""
        features = legend.features
        gains = np.bincount(
            features.source_of[self.inputs.columns], self.gains, len(features.sources)
        )
        shares = gains / (gains.sum() or 1.0)
        ranked = largest(shares, _MOST_IMPORTANCES_SHOWN)
        return {features.sources[source]: float(shares[source]) for source in ranked}

    def explain(self, X: Design, legend: Legend) -> dict[str, list[Any]]:
        """Each step down a tree credits its change of value to the feature tested (Saabas, 2014).

        With many classes, each row explains the score of its best class.
        """
        best = self.scores(X).argmax(axis=1)
        base, values = self.base[best], self.inputs.apply(X)
        contributions = np.zeros(values.shape)
        trees = (self.nodes, self.values, self.roots, self.first_outputs)
        _credit(*trees, values, best, base, contributions)
        return explanations(base, self.inputs.by_column(contributions), legend.features)


def from_shares(scores: Matrix, positive: int | None) -> Prediction:
    """The answer of trees whose leaves hold a mean: a number, or the shares of classes."""
    if positive is None:
        return Prediction(scores[:, 0])
    shares = np.minimum(scores, 1.0)
    if shares.shape[1] == 1:
        shares = np.concatenate((1 - shares, shares) if positive else (shares, 1 - shares), axis=1)
    return likeliest(shares)


@kernel
def _finish(
    tree: Array, starts: Array, lows: Vector, highs: Vector, root: int, nodes: Array, gains: Vector
) -> None:
    """Write a grown tree's splits to `nodes`, from `root` on, with thresholds in place of bins."""
    for index in range(len(tree)):
        grown, node = tree[index], nodes[root + index]
        if grown["left"]:
            first = starts[grown["input"]]
            below, above = highs[first + grown["cut"]], lows[first + grown["above"]]
            middle = below / 2 + above / 2
            # A split of the missing rows from all others has infinity above it.
            node["threshold"] = middle if middle < above or above == np.inf else below
            node["left"], node["input"] = root + grown["left"], grown["input"]
            node["members"], node["missing_left"] = grown["members"], grown["missing_left"]
            gains[grown["input"]] += grown["gain"]


@kernel
def _child(node: Any, value: float) -> int:
    if value != value:
        goes_left = node["missing_left"]
    elif node["members"]:
        goes_left = (node["members"] >> np.int64(value)) & 1 == 1
    else:
        goes_left = value <= node["threshold"]
    child: int = node["left"] + 1 - goes_left
    return child


@kernel
def _score(
    nodes: Array,
    values: Matrix,
    roots: Integers,
    first_outputs: Integers,
    base: Vector,
    X: Matrix,
    lanes: Array,
    scores: Matrix,
) -> None:
    """Many rows step down a tree abreast, so that none waits on memory or on a wrong branch."""
    reached, moving, goes_on = lanes[0], lanes[1], lanes[2]
    for first in range(0, len(X), _ROWS_ABREAST):
        rows, own = X[first : first + _ROWS_ABREAST], scores[first : first + _ROWS_ABREAST]
        for row in range(len(rows)):
            for output in range(len(base)):
                own[row, output] = base[output]
        for tree in range(len(roots)):
            for row in range(len(rows)):
                reached[row], moving[row] = roots[tree], row
            count = len(rows) if nodes[roots[tree]]["left"] else 0
            while count:
                for position in range(count):
                    lane = moving[position]
                    node = nodes[reached[lane]]
                    reached[lane] = _child(node, rows[lane, np.uint32(node["input"])])
                for position in range(count):
                    goes_on[position] = nodes[reached[moving[position]]]["left"] != 0
                still = 0
                for position in range(count):
                    moving[np.uint32(still)] = moving[position]
                    still += goes_on[position]
                count = still
            for output in range(values.shape[1]):
                column = np.uint32(first_outputs[tree] + output)
                for row in range(len(rows)):
                    own[row, column] += values[reached[row], output]


@kernel
def _credit(
    nodes: Array,
    values: Matrix,
    roots: Integers,
    first_outputs: Integers,
    X: Matrix,
    wanted: Integers,
    base: Vector,
    contributions: Matrix,
) -> None:
    for tree in range(len(roots)):
        for row in range(len(X)):
            at, output = roots[tree], wanted[row] - first_outputs[tree]
            if 0 <= output < values.shape[1]:
                base[row] += values[at, output]
                while nodes[at]["left"]:
                    index = nodes[at]["input"]
                    child = _child(nodes[at], X[row, index])
                    contributions[row, index] += values[child, output] - values[at, output]
                    at = child
