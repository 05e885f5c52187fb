"""Finds rows that are copies of others: a test on a training row's copy tests nothing."""

from collections.abc import Sequence
from math import ceil

import numpy as np

from app.arrays import Array, Integers, Vector
from app.ml.examples import Examples, Stretch
from app.tables.table import Table

_LEAST_REPEATED_SHARE = 0.01
_LEAST_AGREEMENT = 0.95
# Rows of a few categories repeat by chance, and so will the rows that are predicted later.
_TIMES_CHANCE = 10
_FEWEST_ORIGINALS = 20
_SAMPLED_ROWS = 2000
_ROWS_TO_JUDGE_BY = 2**18
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def originals(examples: Examples) -> Integers | None:
    """For each row in use, the position of its first copy; None if repeats are few or natural."""
    names, share = examples.schema.names, 1 / ceil(examples.count / _ROWS_TO_JUDGE_BY)
    # Most tables are told apart by their first columns, so look at 2, then 8, then 32…
    for power in range(1, len(names).bit_length() + 2, 2):
        hashes, y = _some_hashes(examples, names[: 2**power], share)
        # Columns of few values may put next to no row in the sample, which then shows nothing.
        if len(hashes) > share * examples.count / 2 and not _repeats(hashes):
            return None
    if not _repeats(hashes):
        return None
    original = _first_copies(hashes)
    repeated = original != np.arange(len(original))
    agree = np.mean((y == y[original])[repeated]) >= _LEAST_AGREEMENT
    unlikely = _chance_of_a_match(hashes) * share > _TIMES_CHANCE * _chance_by_columns(examples)
    if not (agree and unlikely and np.count_nonzero(~repeated) >= _FEWEST_ORIGINALS):
        return None
    return _first_copies(np.concatenate([_hashes(each, names) for each in examples.stretches()]))


def _some_hashes(examples: Examples, names: Sequence[str], share: float) -> tuple[Array, Vector]:
    """With their targets. The hash itself chooses the rows, so all copies of a row stay in."""
    hashes, targets, limit = [], [], np.uint64(int(share * 2**32) * 2**32 - 1)
    for stretch in examples.with_features(examples.features.select(names)).stretches():
        own = _hashes(stretch, names)
        chosen = np.flatnonzero(own <= limit)
        hashes.append(own[chosen])
        targets.append(stretch.y()[chosen])
        if sum(map(len, hashes)) > 2 * _ROWS_TO_JUDGE_BY:
            break
    return np.concatenate(hashes), np.concatenate(targets)


def _hashes(stretch: Stretch, names: Sequence[str]) -> Array:
    table, rows = stretch.features(names)
    hashes = np.zeros(len(rows), np.uint64)
    for name in names:
        bits = _bits(table, name, rows)
        hashes = (hashes ^ bits ^ (bits >> np.uint64(32))) * _MIXER
    return hashes


def _first_copies(hashes: Array) -> Integers:
    _, first, which = np.unique(hashes, return_index=True, return_inverse=True)
    original: Integers = first[which]
    return original


def _bits(table: Table, name: str, rows: Integers) -> Array:
    if name in table.slots:
        return table.values(name)[rows].view(np.uint64)
    if name in table.vectors:
        vectors = table.vectors[name][rows[0] : rows[-1] + 1]
        values = vectors @ np.random.default_rng(0).random(vectors.shape[1])
        # Equal rows may differ in their sum's last bits.
        return np.asarray(values[rows - rows[0]].view(np.uint64) >> np.uint64(16))
    return np.fromiter(map(hash, table.texts[name][rows]), np.int64).view(np.uint64)


def _repeats(hashes: Array) -> bool:
    ranked = np.sort(hashes)
    return bool(np.count_nonzero(ranked[1:] == ranked[:-1]) > _LEAST_REPEATED_SHARE * len(hashes))


def _chance_by_columns(examples: Examples) -> float:
    """That two rows would be equal if their columns had nothing to do with each other."""
    sample = examples.only(examples.sampled_rows(_SAMPLED_ROWS, np.random.default_rng(0)))
    table, rows = sample.gathered()
    names = examples.schema.names
    return float(np.prod([_chance_of_a_match(_bits(table, name, rows)) for name in names]))


def _chance_of_a_match(values: Array) -> float:
    """That two different rows are equal, counting one unseen pair so that it is never 0."""
    counts = np.unique(values, return_counts=True)[1].astype(np.float64)
    return float((counts @ (counts - 1) + 1) / (len(values) * (len(values) - 1) + 1))
