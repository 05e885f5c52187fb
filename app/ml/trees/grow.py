"""Growing one tree on binned rows (Breiman and others, 1984; histograms as in Ke and others, 2017).

A tree grows on one thread, from start to end inside one kernel; callers grow several at once.
A large node keeps its histogram, so that its larger child's is a subtraction away.
"""

import threading
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from app.arrays import Array, Integers, Mask, Matrix, Vector
from app.ml.kernel import kernel
from app.ml.trees.bins import Bins
from app.ml.trees.histograms import ENTRY, accumulate, enter
from app.ml.trees.splits import GROWING, Limits, Scratch, search

UNLIMITED = 2**30
KEPT_HISTOGRAM_BYTES = 2**25
_MOST_KEPT_HISTOGRAMS = 32
# Slot 0 serves every node that keeps no histogram.
_NOT_KEPT = 0


@dataclass(frozen=True)
class Tree:
    nodes: Array  # of GROWING; a child comes after its parent
    weights: Vector  # by node
    values: Matrix  # (nodes, outputs): what each node would answer as a leaf


class _Space(NamedTuple):
    nodes: Array
    sums: Matrix  # (nodes, channels)
    histograms: Matrix  # (slots, bins · channels), zero when not in use
    free: Mask  # by slot
    waiting: Integers  # nodes with a split that is not yet made
    entries: Array
    offsets: Array
    spare_rows: Array


class Grower(threading.local):
    """The memory in which trees grow, one after another. Each thread gets its own."""

    def __init__(self, bins: Bins, outputs: int, limits: Limits) -> None:
        self.bins, self.limits = bins, limits
        count, width = bins.by_row.shape
        channels = outputs + 1
        cells = int(bins.starts[-1]) * channels
        kept = min(_MOST_KEPT_HISTOGRAMS, KEPT_HISTOGRAM_BYTES // (8 * cells))
        slots = 1 + (kept if limits.inputs_tried >= width else 0)
        most_nodes = 2 * min(count, limits.max_leaves)
        self.space = _Space(
            np.zeros(most_nodes, GROWING),
            np.empty((most_nodes, channels)),
            np.zeros((slots, cells)),
            np.ones(slots, np.bool_),
            np.empty(most_nodes, np.int64),
            np.empty(count, ENTRY),
            np.empty(width + 1, np.uint32),
            np.empty(count, np.uint32),
        )
        widest = int(np.diff(bins.starts).max()) + 1
        marks = np.zeros(widest // 64 + 1, np.uint64)
        order, present = np.empty(widest, np.uint32), np.empty(channels, np.uint32)
        self.scratch = Scratch(order, np.empty(widest), marks, present, np.empty(channels))

    def grow(
        self,
        rows: Array,
        targets: Vector,
        weights: Vector,
        inputs: Integers | None = None,
        seed: int = 0,
    ) -> Tree:
        """`targets` and `weights` cover all binned rows; the weights of `rows` are above 0."""
        inputs = np.arange(len(self.bins.categorical)) if inputs is None else inputs
        arguments = (rows.astype(np.uint32), targets, weights, inputs.astype(np.uint32), seed)
        count = _grow(self.bins, self.limits, self.space, self.scratch, *arguments)
        sums = self.space.sums[:count]
        # As bytes, since NumPy copies records a field at a time.
        nodes = self.space.nodes[:count].view(np.uint8).copy().view(GROWING)
        return Tree(nodes, sums[:, 0].copy(), sums[:, 1:] / (sums[:, :1] + self.limits.l2))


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
    """Examine the new nodes, make one waiting split, and repeat. Returns the number of nodes."""
    nodes, sums, histograms, free, waiting, entries, offsets, spare_rows = space
    # Below this many rows, filling a histogram anew costs less than subtracting and clearing one.
    worth_keeping = histograms.shape[1] // len(inputs) // 2
    nodes[0]["stop"] = len(rows)
    # Numba would compile each callee a second time for a bare literal.
    small = large = waiting_count = zero = int(np.int64(0))
    count = zero + 1
    while True:
        # The larger child holds its parent's histogram until the smaller's is taken from it.
        whole = nodes[large]["slot"]
        for turn in range(min(count, 2)):
            index = large if turn else small
            node = nodes[index]
            own, found = rows[node["start"] : node["stop"]], False
            mixed = enter(own, targets, weights, entries, sums[index])
            splits, owed = mixed and _may_split(node, count, limits), whole and not turn
            if node["slot"] == _NOT_KEPT and (owed or (splits and len(own) > worth_keeping)):
                node["slot"] = _claim(free)
                if node["slot"] != _NOT_KEPT:
                    part = histograms[node["slot"]]
                    accumulate(part, sums.shape[1], bins, inputs, own, entries, offsets)
                    for cell in range(len(part) if owed else 0):
                        histograms[np.uint32(whole), cell] -= part[cell]
                elif owed:
                    _release(nodes[large], histograms, free)
            cells, fresh, first = histograms[node["slot"]], node["slot"] == _NOT_KEPT, zero
            # Where the inputs drawn allow no split, more are drawn.
            while splits and not found and first < len(inputs):
                tried = inputs[first : first + limits.inputs_tried]
                seed = _draw(inputs, first, len(tried), seed)
                if fresh:
                    accumulate(cells, sums.shape[1], bins, tried, own, entries, offsets)
                found = search(cells, bins, tried, own, sums[index], limits, scratch, fresh, node)
                first += len(tried)
            node["left"], waiting[waiting_count] = 0, index
            waiting_count += found
            if not found or len(own) <= worth_keeping:
                _release(node, histograms, free)
        start = middle = stop = 0
        while not start < middle < stop:
            if waiting_count == 0:
                return count
            parent = nodes[_next_to_split(nodes, waiting, waiting_count, limits)]
            waiting_count -= 1
            start = middle = parent["start"]
            stop = parent["stop"]
            if count < 2 * limits.max_leaves - 1:
                middle += _partition(bins, parent, rows[start:stop], spare_rows)
            if not start < middle < stop:
                _release(parent, histograms, free)
        left, right = nodes[count], nodes[count + 1]
        left["start"], left["stop"], right["start"], right["stop"] = start, middle, middle, stop
        left["depth"] = right["depth"] = parent["depth"] + 1
        small, large = (count, count + 1) if 2 * middle < start + stop else (count + 1, count)
        parent["left"], nodes[large]["slot"], parent["slot"] = count, parent["slot"], _NOT_KEPT
        count += 2
        if not _may_split(nodes[large], count, limits):
            _release(nodes[large], histograms, free)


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
    """Shuffle `count` of the inputs from `first` on to the front."""
    if first + count < len(inputs):
        for position in range(first, first + count):
            seed, step = random_below(seed, len(inputs) - position)
            inputs[position], inputs[position + step] = inputs[position + step], inputs[position]
    return seed


@kernel
def random_below(seed: int, limit: int) -> tuple[int, int]:
    """The next seed of Knuth's linear generator, and a whole number from it."""
    seed = seed * 6364136223846793005 + 1442695040888963407
    return seed, (((seed >> 33) & 0x7FFFFFFF) * limit) >> 31


@kernel
def _claim(free: Mask) -> int:
    for slot in range(1, len(free)):
        if free[slot]:
            free[slot] = False
            return slot
    return _NOT_KEPT


@kernel
def _release(node: Any, histograms: Matrix, free: Mask) -> None:
    if node["slot"] != _NOT_KEPT:
        cells = histograms[node["slot"]]
        for cell in range(len(cells)):
            cells[cell] = 0.0
        free[node["slot"]] = True
        node["slot"] = _NOT_KEPT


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
