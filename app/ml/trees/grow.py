"""Growing one tree on binned rows (Breiman and others, 1984; histograms as in Ke and others, 2017).

A tree grows on one thread, from start to end inside one kernel; callers grow several at once.
A large node keeps its histogram, so that its larger child's is a subtraction away.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from app.arrays import Array, Matrix, Vector
from app.ml.kernel import kernel
from app.ml.trees.bins import Bins
from app.ml.trees.splits import GROWING, Limits, Scratch, accumulate, search

UNLIMITED = 2**30
KEPT_HISTOGRAM_BYTES = 2**25
_MOST_KEPT_HISTOGRAMS = 32
# Slot 0 serves every node that keeps no histogram.
_NOT_KEPT = 0


@dataclass(frozen=True)
class Tree:
    nodes: Array  # of GROWING; a child comes after its parent
    sums: Matrix  # (nodes, channels)
    values: Matrix  # (nodes, outputs): what each node would answer as a leaf


class _Space(NamedTuple):
    nodes: Array
    sums: Matrix
    histograms: Array  # (slots, bins, channels), zero when not in use
    free: Array  # by slot
    waiting: Array  # nodes with a split that is not yet made
    spare_rows: Array


class Grower:
    """The memory in which one thread grows one tree after another."""

    def __init__(self, bins: Bins, outputs: int, limits: Limits) -> None:
        self.bins, self.limits = bins, limits
        count, width = bins.by_row.shape
        channels, all_bins = outputs + 1, int(bins.starts[-1])
        kept = min(_MOST_KEPT_HISTOGRAMS, KEPT_HISTOGRAM_BYTES // (all_bins * channels * 8))
        slots = 1 + (kept if limits.inputs_tried >= width else 0)
        most_nodes = 2 * min(count, limits.max_leaves)
        self.space = _Space(
            np.zeros(most_nodes, GROWING),
            np.empty((most_nodes, channels)),
            np.zeros((slots, all_bins, channels)),
            np.ones(slots, np.bool_),
            np.empty(most_nodes, np.int64),
            np.empty(count, np.uint32),
        )
        widest = int(np.diff(bins.starts).max()) + 1
        marks = np.zeros(widest // 64 + 1, np.uint64)
        self.scratch = Scratch(
            np.empty(widest, np.uint32), np.empty(widest), marks, np.empty(channels)
        )

    def grow(self, rows: Array, targets: Vector, weights: Vector, seed: int = 0) -> Tree:
        """`targets` and `weights` cover all binned rows; the weights of `rows` are above 0."""
        inputs = np.arange(len(self.bins.categorical), dtype=np.uint32)
        arguments = (rows.astype(np.uint32), targets, weights, inputs, seed)
        count = _grow(self.bins, self.limits, self.space, self.scratch, *arguments)
        sums = self.space.sums[:count].copy()
        values = sums[:, 1:] / (sums[:, :1] + self.limits.l2)
        # As bytes, since NumPy copies records a field at a time.
        nodes = self.space.nodes[:count].view(np.uint8).copy().view(GROWING)
        return Tree(nodes, sums, values)


@kernel
def _grow(
    bins: Bins,
    limits: Limits,
    space: _Space,
    scratch: Scratch,
    rows: Array,
    targets: Vector,
    weights: Vector,
    inputs: Array,
    seed: int,
) -> int:
    nodes, sums, histograms, free, waiting, spare_rows = space
    # Below this many rows, filling a histogram anew costs less than subtracting and clearing one.
    worth_keeping = histograms[0].size // len(inputs)
    nodes[0]["stop"] = len(rows)
    count, examined, waiting_count = 1, np.int64(0), np.int64(0)
    while True:
        for index in range(examined, count):
            node = nodes[index]
            own = rows[node["start"] : node["stop"]]
            node["left"] = 0
            mixed = _add_up(own, targets, weights, sums[index])
            found = False
            if mixed and _may_split(node, count, limits):
                if node["slot"] == _NOT_KEPT and len(own) > worth_keeping:
                    node["slot"] = _claim(free)
                    if node["slot"] != _NOT_KEPT:
                        accumulate(histograms[node["slot"]], bins, inputs, own, targets, weights)
                histogram, fresh = histograms[node["slot"]], node["slot"] == _NOT_KEPT
                # Where the inputs drawn allow no split, more are drawn.
                for first in range(0, len(inputs), limits.inputs_tried):
                    tried = inputs[first : first + limits.inputs_tried]
                    seed = _draw(inputs, first, len(tried), seed)
                    if fresh:
                        accumulate(histogram, bins, tried, own, targets, weights)
                    found = search(
                        histogram, bins, tried, own, sums[index], limits, scratch, fresh, node
                    )
                    if found:
                        waiting[waiting_count] = index
                        waiting_count += 1
                        break
            if not found or len(own) <= worth_keeping:
                _release(node, histograms, free)
        examined = count
        if waiting_count == 0 or count >= 2 * limits.max_leaves - 1:
            break
        parent = nodes[_next_to_split(nodes, waiting, waiting_count, limits)]
        waiting_count -= 1
        start, stop = parent["start"], parent["stop"]
        middle = start + _partition(bins, parent, rows[start:stop], spare_rows)
        if start < middle < stop:
            parent["left"] = count
            left, right = nodes[count], nodes[count + 1]
            count += 2
            left["start"], left["stop"], right["start"], right["stop"] = start, middle, middle, stop
            left["depth"] = right["depth"] = parent["depth"] + 1
            small, large = (left, right) if 2 * middle < start + stop else (right, left)
            if parent["slot"] != _NOT_KEPT and _may_split(large, count, limits):
                small["slot"] = _claim(free)
            if small["slot"] != _NOT_KEPT:
                own = rows[small["start"] : small["stop"]]
                accumulate(histograms[small["slot"]], bins, inputs, own, targets, weights)
                _subtract(histograms[parent["slot"]], histograms[small["slot"]])
                large["slot"], parent["slot"] = parent["slot"], _NOT_KEPT
        _release(parent, histograms, free)
    for position in range(waiting_count):
        _release(nodes[waiting[position]], histograms, free)
    return count


@kernel
def _add_up(rows: Array, targets: Vector, weights: Vector, totals: Vector) -> bool:
    """Fill a node's channels, and say whether its targets differ."""
    for channel in range(len(totals)):
        totals[channel] = 0.0
    weight, amount, mixed, first = 0.0, 0.0, False, targets[rows[0]]
    for position in range(len(rows)):
        row = rows[position]
        mixed |= targets[row] != first
        weight += weights[row]
        if len(totals) > 2:
            totals[np.uint64(targets[row] + 1)] += weights[row]
        else:
            amount += weights[row] * targets[row]
    totals[0] = weight
    totals[1] += amount
    return mixed


@kernel
def _may_split(node: Any, count: int, limits: Limits) -> bool:
    return bool(
        node["depth"] < limits.max_depth
        and node["stop"] - node["start"] >= 2 * limits.min_leaf_rows
        and count < 2 * limits.max_leaves - 1
    )


@kernel
def _next_to_split(nodes: Array, waiting: Array, count: int, limits: Limits) -> int:
    """Take the best when leaves are limited. Else take the newest, whose rows are in the cache."""
    best = last = count - 1
    if limits.max_leaves < UNLIMITED:
        for position in range(last):
            if nodes[waiting[position]]["gain"] > nodes[waiting[best]]["gain"]:
                best = position
    chosen: int = waiting[best]
    waiting[best] = waiting[last]
    return chosen


@kernel
def _draw(inputs: Array, first: int, count: int, seed: int) -> int:
    """Shuffle `count` of the inputs from `first` on to the front, by Knuth's linear generator."""
    if first + count < len(inputs):
        for position in range(first, first + count):
            seed = seed * 6364136223846793005 + 1442695040888963407
            other = position + ((((seed >> 33) & 0x7FFFFFFF) * (len(inputs) - position)) >> 31)
            inputs[position], inputs[other] = inputs[other], inputs[position]
    return seed


@kernel
def _claim(free: Array) -> int:
    for slot in range(1, len(free)):
        if free[slot]:
            free[slot] = False
            return slot
    return _NOT_KEPT


@kernel
def _release(node: Any, histograms: Array, free: Array) -> None:
    if node["slot"] != _NOT_KEPT:
        cells = histograms[node["slot"]].reshape(-1)
        for cell in range(len(cells)):
            cells[cell] = 0.0
        free[node["slot"]] = True
        node["slot"] = _NOT_KEPT


@kernel
def _subtract(whole: Matrix, part: Matrix) -> None:
    cells, taken = whole.reshape(-1), part.reshape(-1)
    for cell in range(len(cells)):
        cells[cell] -= taken[cell]


@kernel
def _partition(bins: Bins, node: Any, rows: Array, spare: Array) -> int:
    """Move the rows that go left to the front, keeping each side in order, and count them."""
    index, members, cut = node["input"], node["members"], np.int64(node["cut"])
    codes, first = bins.by_input[index], np.int64(bins.starts[index])
    missing = np.int64(bins.starts[index + 1]) - first - 1
    # Rows that the tree was not grown on may lie between its two sides.
    threshold = bins.highs[first + cut] / 2 + bins.lows[first + node["above"]] / 2
    while cut + 1 < node["above"] and bins.highs[first + cut + 1] <= threshold:
        cut += 1
    also_left = missing if node["missing_left"] else -1
    lefts = rights = np.uint64(0)
    for position in range(len(rows)):
        row = rows[position]
        code = np.int64(codes[row])
        goes_left = (members >> code) & 1 == 1 if members else (code <= cut) | (code == also_left)
        # Writing to both sides spares a branch that no processor could predict.
        rows[lefts] = spare[rights] = row
        lefts += np.uint64(goes_left)
        rights += np.uint64(not goes_left)
    right_side = rows[lefts:]
    for position in range(len(right_side)):
        right_side[position] = spare[position]
    return int(np.int64(lefts))


def leaves_of(bins: Bins, nodes: Array, rows: Array) -> Array:
    """The leaf of each of `rows`, which are uint32 and ascending."""
    leaves = np.empty(rows[-1] - rows[0] + 1, np.uint32)
    spans = np.empty((len(nodes), 2), np.int64)
    _route(bins, nodes, rows.copy(), np.empty_like(rows), spans, leaves)
    return leaves if len(leaves) == len(rows) else leaves[rows - rows[0]]


@kernel
def _route(
    bins: Bins, nodes: Array, rows: Array, spare: Array, spans: Array, leaves: Array
) -> None:
    first = rows[0]
    spans[0, 0], spans[0, 1] = 0, len(rows)
    for index in range(len(nodes)):
        start, stop, left = spans[index, 0], spans[index, 1], nodes[index]["left"]
        own = rows[start:stop]
        if left:
            spans[left, 0], spans[left + 1, 1] = start, stop
            spans[left, 1] = spans[left + 1, 0] = start + _partition(bins, nodes[index], own, spare)
        else:
            for position in range(len(own)):
                leaves[np.uint32(own[position] - first)] = index
