"""A k-d tree (Friedman, Bentley and Finkel, 1977): the way to search among few features."""

from typing import Any, NamedTuple, Self

import numpy as np

from app.arrays import Array, Integers, Matrix
from app.ml.kernel import kernel, vector_kernel
from app.ml.neighbours.shortlist import TIE, Shortlists, insert

_LEAF_ROWS = 32
_ROWS_LOOKED_AT = 16
_NODE = np.dtype(
    [
        ("cut", np.float64),  # values up to this go left
        ("column", np.int64),
        ("left", np.int64),  # the right child follows the left; 0 in a leaf
        ("start", np.int64),
        ("stop", np.int64),
        ("depth", np.int64),
        ("alike", np.bool_),  # whether its rows are all the same
    ],
    align=True,
)


class KdTree(NamedTuple):
    nodes: Array
    rows: Array  # each node's lie together, and ascend within a leaf; uint32
    points: Matrix  # the values of `rows`
    boxes: Array  # (nodes, columns, 2): the least and the greatest value of each node's rows
    depth: int

    @classmethod
    def of(cls, X: Matrix) -> Self:
        nodes, rows = np.zeros(2 * len(X), _NODE), np.arange(len(X), dtype=np.uint32)
        count = _build(X, nodes, rows, np.empty_like(rows))
        nodes, points = nodes[:count].copy(), X.take(rows, axis=0)
        boxes = np.empty((count, X.shape[1], 2))
        _enclose(nodes, points, boxes)
        return cls(nodes, rows, points, boxes, int(nodes["depth"][-1]))

    def search(self, queries: Matrix, lists: Shortlists) -> None:
        _search(self, queries, lists, np.empty(self.depth + 1, np.int64))


@kernel
def _build(X: Matrix, nodes: Array, rows: Array, spare: Array) -> int:
    """Split level by level, and return the number of nodes."""
    nodes[0]["stop"] = len(rows)
    index, count = 0, 1
    while index < count:
        node = nodes[index]
        index += 1
        own = rows[node["start"] : node["stop"]]
        if len(own) <= _LEAF_ROWS:
            continue
        step = len(own) // _ROWS_LOOKED_AT
        while step and not _choose_cut(X, own, step, node):
            step = int(step > 1)
        node["alike"] = not step
        if step:
            left, right = nodes[count], nodes[count + 1]
            left["start"], right["stop"] = node["start"], node["stop"]
            left["stop"] = right["start"] = node["start"] + _partition(X, node, own, spare)
            left["depth"] = right["depth"] = node["depth"] + 1
            node["left"] = count
            count += 2
    return count


@kernel
def _choose_cut(X: Matrix, rows: Array, step: int, node: Any) -> bool:
    """The middle of the widest column in every `step`th row, unless those rows are all the same."""
    widest = 0.0
    for column in range(X.shape[1]):
        low = high = X[rows[0], column]
        for position in range(step, len(rows), step):
            value = X[rows[np.uint64(position)], column]
            low, high = min(low, value), max(high, value)
        if high - low > widest:
            widest, middle = high - low, low / 2 + high / 2
            node["column"], node["cut"] = column, middle if low < middle < high else low
    return widest > 0.0


@kernel
def _partition(X: Matrix, node: Any, rows: Array, spare: Array) -> int:
    column, cut = np.uint64(node["column"]), node["cut"]
    lefts = rights = np.uint64(0)
    for position in range(len(rows)):
        row = rows[position]
        # Writing to both sides spares a branch that no processor could predict.
        rows[lefts] = spare[rights] = row
        lefts += np.uint64(X[row, column] <= cut)
        rights = np.uint64(position + 1) - lefts
    for position in range(rights):
        rows[lefts + np.uint64(position)] = spare[position]
    return int(np.int64(lefts))


@kernel
def _enclose(nodes: Array, points: Matrix, boxes: Array) -> None:
    """The cuts alone would rule out little for a query that lies away from all rows."""
    for index in range(len(nodes) - 1, -1, -1):
        node, left = nodes[index], nodes[index]["left"]
        for column in range(points.shape[1]):
            if left:
                low = min(boxes[left, column, 0], boxes[left + 1, column, 0])
                high = max(boxes[left, column, 1], boxes[left + 1, column, 1])
            else:
                low, high = np.inf, -np.inf
                for position in range(np.uint64(node["start"]), np.uint64(node["stop"])):
                    value = points[position, column]
                    low, high = min(low, value), max(high, value)
            boxes[index, column, 0], boxes[index, column, 1] = low, high


@kernel
def _search(tree: KdTree, queries: Matrix, lists: Shortlists, waiting: Integers) -> None:
    """`waiting` is a stack of nodes."""
    nodes, rows, points, boxes, _ = tree
    k, unit, width = lists.places.shape[1], lists.unit, queries.shape[1]
    for query in range(len(queries)):
        waiting[0], top = 0, 0
        while top >= 0:
            node, last = nodes[waiting[top]], lists.squares[query, k - 1]
            square = _square_to_box(boxes, waiting[top], queries, query, unit)
            if square * (1 - TIE) > last:
                top -= 1
            elif node["left"]:
                left, on_right = node["left"], queries[query, node["column"]] > node["cut"]
                if np.isnan(last) and square > 0:
                    # A good first leaf rules out the most, and from outside the cut is no guide.
                    to_left = _square_to_box(boxes, left, queries, query, unit)
                    on_right = _square_to_box(boxes, left + 1, queries, query, unit) < to_left
                waiting[top], waiting[top + 1] = left + 1 - on_right, left + on_right
                top += 1
            else:
                stop = min(node["stop"], node["start"] + k) if node["alike"] else node["stop"]
                for position in range(np.uint64(node["start"]), np.uint64(stop)):
                    square = 0.0
                    for column in range(width):
                        square += ((queries[query, column] - points[position, column]) * unit) ** 2
                    if not square > lists.squares[query, k - 1]:
                        insert(lists.places, lists.squares, query, rows[position], square)
                top -= 1


@vector_kernel
def _square_to_box(boxes: Array, index: int, queries: Matrix, query: int, unit: float) -> float:
    square, box = 0.0, np.uint64(index)
    for column in range(queries.shape[1]):
        value = queries[query, column]
        nearest = min(max(value, boxes[box, column, 0]), boxes[box, column, 1])
        square += ((value - nearest) * unit) ** 2
    return square
