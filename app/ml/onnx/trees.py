"""An ensemble's scores.

ONNX's tree operator compares in double but sums in single precision. So it only names the leaf
that a row reaches in each tree, and the leaves' values are added up outside it.
"""

from typing import NamedTuple

import numpy as np
from onnx import numpy_helper

from app.arrays import Array, Integers
from app.ml.onnx.graph import ML, Value, side_by_side, where
from app.ml.trees.ensemble import Ensemble
from app.ml.trees.inputs import Inputs

# Bounds the memory that a row takes while it is scored.
_TREES_AT_ONCE = 64
_BITS = 64


class _Node(NamedTuple):
    number: int
    input: int = 0
    threshold: float = 0.0
    if_true: int = 0
    if_false: int = 0  # 0 in a leaf
    missing_is_true: bool = False


def tree_scores(X: Value, ensemble: Ensemble) -> Value:
    inputs = _inputs(X, ensemble.inputs)
    zeros = where(X.columns([0]).apply("IsNaN"), 0, 0).apply("Unsqueeze", [1])
    values = X.graph.constant(ensemble.values)
    outputs = []
    for first in np.unique(ensemble.first_outputs):
        trees = np.flatnonzero(ensemble.first_outputs == first)
        total = zeros + ensemble.base[first : first + ensemble.values.shape[1]]
        for start in range(0, len(trees), _TREES_AT_ONCE):
            leaves = _leaves(inputs, ensemble, trees[start : start + _TREES_AT_ONCE])
            # Added in the service's order, so that a tied vote falls the same way.
            running = side_by_side([total, leaves.look_up(values)]).apply("CumSum", 1)
            total = running.columns([-1])
        outputs.append(total.columns(0))
    return side_by_side(outputs)


def _inputs(X: Value, inputs: Inputs) -> Value:
    parts, order = [X], inputs.columns.copy()
    for index, ranking in inputs.rankings.items():
        codes = X.columns([inputs.columns[index]])
        order[index] = len(inputs.input_of) + len(parts) - 1
        level = where(codes.apply("IsNaN"), len(ranking) - 1, codes)
        parts.append(level.cast(np.int64).look_up(ranking))
    return side_by_side(parts).columns(order)


def _leaves(inputs: Value, ensemble: Ensemble, trees: Integers) -> Value:
    """(rows, trees): indices into the ensemble's nodes."""
    roots, ends = ensemble.roots[trees], np.append(ensemble.roots[1:], len(ensemble.nodes))[trees]
    listed = [_nodes(ensemble.nodes[root:end], root) for root, end in zip(roots, ends, strict=True)]
    tree_of = np.repeat(np.arange(len(trees)), [len(each) for each in listed])
    number, input_of, threshold, if_true, if_false, missing_is_true = map(
        np.array, zip(*(node for tree in listed for node in tree), strict=True)
    )
    is_leaf = if_false == 0
    reached = inputs.apply(
        "TreeEnsembleRegressor",
        domain=ML,
        n_targets=len(trees),
        nodes_treeids=tree_of.tolist(),
        nodes_nodeids=number.tolist(),
        nodes_modes=np.where(is_leaf, "LEAF", "BRANCH_LEQ").tolist(),
        nodes_featureids=input_of.tolist(),
        nodes_values_as_tensor=numpy_helper.from_array(threshold),
        nodes_truenodeids=if_true.tolist(),
        nodes_falsenodeids=if_false.tolist(),
        nodes_missing_value_tracks_true=missing_is_true.astype(np.int64).tolist(),
        target_treeids=tree_of[is_leaf].tolist(),
        target_nodeids=number[is_leaf].tolist(),
        target_ids=tree_of[is_leaf].tolist(),
        target_weights=number[is_leaf].astype(np.float64).tolist(),
    )
    return reached.cast(np.int64).apply("Add", roots)


def _nodes(tree: Array, root: int) -> list[_Node]:
    """One tree, numbered from 0. The operator has no split by subset: a chain of cuts stands in."""
    nodes: list[_Node] = []
    spare = len(tree)
    for number, (threshold, members, left, index, missing_left) in enumerate(tree.tolist()):
        child = left - int(root)
        if not left:
            nodes.append(_Node(number))
        elif not members:
            nodes.append(_Node(number, index, threshold, child, child + 1, missing_left))
        else:
            # A missing value stands at level -1, where the first cut catches it.
            lefts = [missing_left, *(members >> level & 1 for level in range(_BITS))]
            cuts = [place for place in range(_BITS) if lefts[place] != lefts[place + 1]]
            links = [number, *range(spare, spare + len(cuts) - 1), child + 1 - lefts[-1]]
            spare += len(cuts) - 1
            nodes += [
                _Node(link, index, cut - 1.0, child + 1 - lefts[cut], following, True)
                for cut, link, following in zip(cuts, links, links[1:], strict=False)
            ]
    return nodes
