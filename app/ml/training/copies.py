"""Finds rows that are copies of others: a test on a training row's copy tests nothing."""

import numpy as np

from app.arrays import Array, Integers
from app.ml.training.examples import Examples
from app.tables.table import Table

_LEAST_REPEATED_SHARE = 0.01
_LEAST_AGREEMENT = 0.95
# Rows of a few categories repeat by chance, and so will the rows that are predicted later.
_TIMES_CHANCE = 10
_FEWEST_ORIGINALS = 20
_SAMPLED_ROWS = 2000
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def originals(examples: Examples) -> Integers | None:
    """For each row in use, the position of its first copy; None if repeats are few or natural."""
    table, rows = examples.table, examples.rows
    hashes, chance = np.zeros(len(rows), np.uint64), 1.0
    for number, name in enumerate(table.schema.names, 1):
        bits = _bits(table, name, rows)
        chance *= _chance_of_a_match(bits[:: len(rows) // _SAMPLED_ROWS + 1])
        hashes = (hashes ^ bits ^ (bits >> np.uint64(32))) * _MIXER
        # Most tables are told apart by their first columns, so look after the 2nd, 4th, 8th…
        if number > 1 and number.bit_count() == 1 and not _repeats(hashes):
            return None
    if not _repeats(hashes):
        return None
    _, first, which = np.unique(hashes, return_index=True, return_inverse=True)
    original: Integers = first[which]
    y, repeated = examples.y[rows], original != np.arange(len(rows))
    agree = np.mean((y == y[original])[repeated]) >= _LEAST_AGREEMENT
    unlikely = _chance_of_a_match(hashes) > _TIMES_CHANCE * chance
    return original if agree and unlikely and len(first) >= _FEWEST_ORIGINALS else None


def _bits(table: Table, name: str, rows: Integers) -> Array:
    if name in table.texts:
        return np.fromiter(map(hash, table.texts[name][rows]), np.int64).view(np.uint64)
    if name in table.vectors:
        vectors = table.vectors[name]
        values = vectors @ np.random.default_rng(0).random(vectors.shape[1])
        # Equal rows may differ in their sum's last bits.
        return np.asarray(values[rows].view(np.uint64) >> np.uint64(16))
    return table.values(name)[rows].view(np.uint64)


def _repeats(hashes: Array) -> bool:
    ranked = np.sort(hashes)
    return bool(np.count_nonzero(ranked[1:] == ranked[:-1]) > _LEAST_REPEATED_SHARE * len(hashes))


def _chance_of_a_match(values: Array) -> float:
    """That two different rows are equal, counting one unseen pair so that it is never 0."""
    counts = np.unique(values, return_counts=True)[1].astype(np.float64)
    return float((counts @ (counts - 1) + 1) / (len(values) * (len(values) - 1) + 1))
