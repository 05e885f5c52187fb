"""Summing a node's rows into channels, in all and by bin.

The channels are [Σ weight, Σ weight·target]; with many classes, the weight and then each class's.
"""

import numpy as np

from app.arrays import Array, Vector
from app.ml.kernel import kernel
from app.ml.trees.bins import Bins

# One row's part in the channels: its weight goes to the first, and `amount` to `channel`.
ENTRY = np.dtype([("weight", np.float64), ("amount", np.float64), ("channel", np.uint64)])
_CACHED_CELLS = 2**20
_DENSE_NODE = 20
_ABREAST = 4
_ROWS_FETCHED = 64
_CODES_PER_LINE = 32


@kernel
def enter(rows: Array, targets: Vector, weights: Vector, entries: Array, totals: Vector) -> bool:
    """Fill the `entries` and `totals` of a node's rows, and say whether their targets differ."""
    for channel in range(len(totals)):
        totals[channel] = 0.0
    all_weight, all_amount, mixed, first = 0.0, 0.0, False, targets[rows[0]]
    for position in range(len(rows)):
        target, weight, entry = targets[rows[position]], weights[rows[position]], entries[position]
        mixed |= target != first
        all_weight += weight
        if len(totals) > 2:
            entry["weight"], entry["amount"], entry["channel"] = weight, weight, target + 1
            totals[entry["channel"]] += weight
        else:
            entry["weight"], entry["amount"], entry["channel"] = weight, weight * target, 1
            all_amount += weight * target
    totals[0] = all_weight
    totals[1] += all_amount
    return mixed


@kernel
def accumulate(
    cells: Vector,
    channels: int,
    bins: Bins,
    inputs: Array,
    rows: Array,
    entries: Array,
    offsets: Array,
) -> int:
    """Add rows to a flat (bins, channels) histogram, reading codes in the order that misses least.

    The bins of `inputs` lie one after another from the start, so a few inputs stay in the cache.
    What it returns means nothing: it keeps the compiler from dropping the reads that fetch ahead.
    """
    by_row, starts, stride = bins.by_row, bins.starts, np.uint64(channels)
    offsets[0] = 0
    for place in range(len(inputs)):
        offsets[place + 1] = offsets[place] + starts[inputs[place] + 1] - starts[inputs[place]]
    if by_row.size <= _CACHED_CELLS or _DENSE_NODE * len(rows) > len(by_row):
        for place in range(0, len(inputs), _ABREAST):
            some = inputs[place : place + _ABREAST]
            _add_abreast(cells, stride, bins.by_input, some, offsets[place:], rows, entries)
        return 0
    fetched = 0
    for position in range(len(rows)):
        if position % _ROWS_FETCHED == 0:
            for ahead in range(position, min(position + _ROWS_FETCHED, len(rows))):
                index, last = 0, by_row.shape[1] - 1
                while index < last + _CODES_PER_LINE:
                    fetched += by_row[rows[np.uint64(ahead)], np.uint64(min(index, last))]
                    index += _CODES_PER_LINE
        row, entry = rows[position], entries[position]
        weight, amount, channel = entry["weight"], entry["amount"], entry["channel"]
        for place in range(len(inputs)):
            cell = (offsets[place] + by_row[row, inputs[place]]) * stride
            cells[cell] += weight
            cells[cell + channel] += amount
    return fetched


@kernel
def _add_abreast(
    cells: Vector,
    stride: np.uint64,
    codes: Array,
    inputs: Array,
    offsets: Array,
    rows: Array,
    entries: Array,
) -> None:
    """Up to four inputs at once. Their cells are all found first, so no sum waits for another."""
    last = len(inputs) - 1
    a, b, c, d = inputs[0], inputs[min(1, last)], inputs[min(2, last)], inputs[last]
    firsts = offsets[0], offsets[min(1, last)], offsets[min(2, last)], offsets[last]
    for position in range(len(rows)):
        row, entry = rows[position], entries[position]
        weight, amount, channel = entry["weight"], entry["amount"], entry["channel"]
        found = codes[a, row], codes[b, row], codes[c, row], codes[d, row]
        for lane in range(_ABREAST):
            if lane <= last:
                cell = (firsts[lane] + found[lane]) * stride
                cells[cell] += weight
                cells[cell + channel] += amount
