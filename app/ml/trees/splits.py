"""The best split of one node, from histograms of its rows.

A split maximises Σ (side's sum)² / (side's weight + l2). That is at once the fall in squared error,
the fall in Gini impurity, and boosting's Newton gain.
"""

from typing import Any, NamedTuple

import numpy as np

from app.arrays import Array, Vector
from app.ml.kernel import kernel
from app.ml.trees.bins import Bins

# A split as the builder knows it. Numbers up to bin `cut` go left, and so do the levels whose bits
# are set in `members`. `above` is the first bin that holds a row of the right side.
GROWING = np.dtype(
    [
        ("gain", np.float64),
        ("members", np.int64),
        ("input", np.int32),
        ("cut", np.int32),
        ("above", np.int32),
        ("left", np.int32),  # the right child follows the left; 0 in a leaf
        ("start", np.int32),
        ("stop", np.int32),
        ("depth", np.int32),
        ("slot", np.int32),
        ("missing_left", np.bool_),
    ],
    align=True,
)

# De Bruijn's sequence finds a word's lowest set bit with one multiplication.
_DE_BRUIJN = 0x03F79D71B4CB0A89
_BIT_OF = np.argsort([(_DE_BRUIJN << bit) % 2**64 >> 58 for bit in range(64)])
_ROUNDING = 1e-12


class Limits(NamedTuple):
    max_depth: int
    max_leaves: int
    min_leaf_rows: int
    inputs_tried: int
    l2: float


class Scratch(NamedTuple):
    order: Array  # the occupied bins of one input, in the order in which they may go left; uint32
    keys: Vector
    marks: Array  # a bit for each bin of one input, all clear between uses; uint64
    present: Array  # the channels after the first two that a node's rows add to; uint32
    running: Vector  # one entry for each of those


@kernel
def search(
    cells: Vector,
    bins: Bins,
    inputs: Array,
    rows: Array,
    totals: Vector,
    limits: Limits,
    scratch: Scratch,
    wipe: bool,
    node: Any,
) -> bool:
    """Write the best split into `node`, if there is one. `wipe` leaves the histogram zero.

    A split that gains nothing counts, since the next may gain, as with exclusive or.
    """
    order, keys, marks, present, running = scratch
    unsplit, stride, others = 0.0, np.uint64(len(totals)), 0
    for channel in range(1, len(totals)):
        unsplit += totals[channel] * totals[channel] / (totals[0] + limits.l2)
        # Deep in a tree, few of many classes are left.
        present[others] = channel
        others += channel > 1 and totals[channel] != 0
    present = present[:others]
    # Rows are counted by their weight, which spares the histogram a channel.
    lightest = (limits.min_leaf_rows - 1 + 1e-6) * totals[0] / len(rows)
    # A histogram made by subtraction holds rounding errors where it should be empty.
    empty = 0.0 if wipe else _ROUNDING * totals[0]
    best = floor = unsplit * (1.0 - _ROUNDING) - 1e-300
    missing = int(np.int64(-1))
    for index in inputs:
        first = missing + 1
        missing += int(np.int64(bins.starts[index + 1] - bins.starts[index]))
        if 2 * len(rows) < missing - first:
            count = _bins_of_rows(bins.by_row, index, rows, first, missing, marks, order)
        else:
            count = 0
            for each in range(first, missing + 1):
                order[np.uint64(count)] = each
                count += cells[np.uint64(each) * stride] > empty
        categorical = bins.categorical[index]
        has_missing = count > 0 and order[count - 1] == missing
        if categorical:
            _sort_levels(cells, totals, limits.l2, order, count, keys)
        for missing_first in range(2 if has_missing and not categorical else 1):
            if missing_first:
                for position in range(count - 1, 0, -1):
                    order[position] = order[position - 1]
                order[0] = missing
            score, taken, weight = _best_prefix(
                cells,
                order,
                count,
                missing_first,
                totals,
                lightest,
                limits.l2,
                present,
                running,
                best,
            )
            if score > best:
                best = score
                # What no row here has shown follows the greater weight.
                heavier_left = 2.0 * weight > totals[0]
                node["input"], node["members"] = index, 0
                node["cut"], node["above"] = order[taken - 1] - first, order[taken] - first
                node["missing_left"] = missing_first == 1 if has_missing else heavier_left
                if categorical:
                    members = (2 << (missing - first)) - 1 if heavier_left else 0
                    for position in range(count):
                        if (position < taken) != heavier_left:
                            members ^= 1 << (order[position] - first)
                    node["members"] = members
                    node["missing_left"] = (members >> (missing - first)) & 1
        for position in range(count if wipe else 0):
            cell = order[position] * stride
            cells[cell] = cells[cell + np.uint64(1)] = 0.0
            for other in range(others):
                cells[cell + present[other]] = 0.0
    node["gain"] = max(best - unsplit, 0.0)
    return best > floor


@kernel
def _bins_of_rows(
    by_row: Array, index: int, rows: Array, first: int, last: int, marks: Array, order: Array
) -> int:
    """List the bins that a few rows occupy, in order, without a look at every bin."""
    one = np.uint64(1)
    for position in range(len(rows)):
        code = np.uint64(by_row[rows[position], index])
        marks[code >> np.uint64(6)] |= one << (code & np.uint64(63))
    count = 0
    for word in range((last - first) // 64 + 1):
        bits, marks[word] = marks[word], 0
        while bits:
            lowest = bits & (~bits + one)
            bit = _BIT_OF[(lowest * np.uint64(_DE_BRUIJN)) >> np.uint64(58)]
            order[np.uint64(count)] = first + 64 * word + bit
            count += 1
            bits ^= lowest
    return count


@kernel
def _sort_levels(
    cells: Vector, totals: Vector, l2: float, order: Array, count: int, keys: Vector
) -> None:
    """By mean target, where the best subset is a prefix (Fisher, 1958).

    With many classes no order promises that, so the class that varies most decides.
    """
    telling, widest, stride = 1, -1.0, len(totals)
    for channel in range(1, len(totals) if len(totals) > 2 else 1):
        spread = -totals[channel] * totals[channel] / totals[0]
        for position in range(count):
            amount = cells[order[position] * stride + channel]
            spread += amount * amount / cells[order[position] * stride]
        if spread > widest:
            telling, widest = channel, spread
    for position in range(count):
        level = order[position]
        key = cells[level * stride + telling] / (cells[level * stride] + l2)
        place = position
        while place > 0 and keys[place - 1] > key:
            keys[place], order[place] = keys[place - 1], order[place - 1]
            place -= 1
        keys[place], order[place] = key, level


@kernel
def _best_prefix(
    cells: Vector,
    order: Array,
    count: int,
    skipped: int,
    totals: Vector,
    lightest: float,
    l2: float,
    present: Array,
    running: Vector,
    best: float,
) -> tuple[float, int, float]:
    """A score above `best`, how many bins go left for it (over `skipped`), and their weight."""
    best_taken, best_weight = 0, 0.0
    # The first two channels stay in registers.
    weight, amount, all_weight, all_amount = 0.0, 0.0, totals[0], totals[1]
    for other in range(len(present)):
        running[other] = 0.0
    for position in range(count - 1):
        cell = order[position] * np.uint64(len(totals))
        weight += cells[cell]
        amount += cells[cell + np.uint64(1)]
        left, right = amount * amount, (all_amount - amount) * (all_amount - amount)
        for other in range(len(present)):
            channel = present[other]
            part = running[other] + cells[cell + channel]
            running[other] = part
            left += part * part
            right += (totals[channel] - part) * (totals[channel] - part)
        below, above = weight + l2, all_weight - weight + l2
        # Few pass this test, which spares the rest two divisions.
        if left * above + right * below > best * (below * above):
            score, lighter = left / below + right / above, min(weight, all_weight - weight)
            if score > best and lighter >= lightest and position >= skipped:
                best, best_taken, best_weight = score, position + 1, weight
    return best, best_taken, best_weight
