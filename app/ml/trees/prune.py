"""Cost-complexity pruning (Breiman and others, 1984): a split stays if it earns its price."""

from collections.abc import Sequence

import numpy as np

from app.arrays import Array, Integers, Mask, Vector
from app.ml.kernel import kernel
from app.ml.trees.grow import Tree, leaves_of
from app.ml.trees.training import TrainingSet

# As shares of the impurity of all rows.
_PRICES = np.append(np.geomspace(1.0, 1e-6, 61), 0.0)
_AS_GOOD = 0.002


def pruned(tree: Tree, price: float) -> Tree:
    """`price` is the fall in mean impurity that each extra leaf must bring."""
    kept = np.empty(len(tree.nodes), np.bool_)
    _choose_splits(tree.nodes, price * tree.weights[0], np.zeros(len(kept)), kept)
    reached = np.zeros(len(kept), np.bool_)
    _mark_reached(tree.nodes, kept, reached)
    nodes = tree.nodes[reached]
    nodes["left"] = (np.cumsum(reached) - 1)[nodes["left"]] * kept[reached]
    return Tree(nodes, tree.weights[reached], tree.values[reached])


def held_out_errors(training: TrainingSet, tree: Tree, rows: Integers) -> Vector:
    """The squared error on `rows` (for classes, Brier's) of the tree pruned at each price."""
    leaves = leaves_of(training.bins, tree.nodes, rows.astype(np.uint32))
    count, outputs = tree.values.shape
    targets, weights = training.targets[rows], training.weights[rows]
    sums = np.empty((count, 1 + outputs))
    sums[:, 0] = np.bincount(leaves, weights, count)
    if outputs == 1:
        sums[:, 1], squares = np.bincount(leaves, weights * targets, count), weights @ targets**2
    else:
        cells, squares = leaves * outputs + targets.astype(np.int64), weights.sum()
        sums[:, 1:] = np.bincount(cells, weights, count * outputs).reshape(count, outputs)
    _add_upwards(tree.nodes, sums)
    as_leaves = (tree.values * (tree.values * sums[:, :1] - 2 * sums[:, 1:])).sum(axis=1)
    kept, prices = np.empty(count, np.bool_), _prices(training) * tree.weights[0]
    errors = [_choose_splits(tree.nodes, price, as_leaves.copy(), kept) for price in prices]
    totals: Vector = np.maximum(np.array(errors) + squares, 0.0)
    return totals


def best_price(training: TrainingSet, errors: Sequence[Vector]) -> float:
    """The middle of the prices whose trees are about as good as the best."""
    total = np.sum(errors, axis=0)
    good = np.flatnonzero(total <= total.min() * (1 + _AS_GOOD) + 1e-12 * total[0])
    return float(_prices(training)[good[(len(good) - 1) // 2]])


def _prices(training: TrainingSet) -> Vector:
    prices: Vector = _PRICES * (training.targets.var() if training.outputs == 1 else 1.0)
    return prices


@kernel
def _choose_splits(nodes: Array, price: float, errors: Vector, kept: Mask) -> float:
    """From the leaves up. `errors` begins as each node's as a leaf; returns the pruned tree's."""
    profits = np.empty(len(nodes))
    for index in range(len(nodes) - 1, -1, -1):
        left = nodes[index]["left"]
        profit = nodes[index]["gain"] - price + profits[left] + profits[left + 1] if left else 0.0
        kept[index], profits[index] = profit > 0.0, max(profit, 0.0)
        if kept[index]:
            errors[index] = errors[left] + errors[left + 1]
    return float(errors[0])


@kernel
def _mark_reached(nodes: Array, kept: Mask, reached: Mask) -> None:
    reached[0] = True
    for index in range(len(nodes)):
        if reached[index] and kept[index]:
            reached[nodes[index]["left"]] = reached[nodes[index]["left"] + 1] = True


@kernel
def _add_upwards(nodes: Array, sums: Array) -> None:
    for index in range(len(nodes) - 1, -1, -1):
        left = nodes[index]["left"]
        for channel in range(sums.shape[1] if left else 0):
            sums[index, channel] = sums[left, channel] + sums[left + 1, channel]
