"""How good the top-10 lists are, beside the same list of most popular items for everyone."""

from collections.abc import Callable
from typing import Any

import numpy as np

from app.arrays import Design, Integers, Mask, Matrix
from app.ml.data import Block, Data
from app.ml.recommend.catalogue import Catalogue, Scale, Taste

LIST_LENGTH = 10
_MOST_USERS = 1000
_DISCOUNTS = 1 / np.log2(np.arange(LIST_LENGTH) + 2)


def liked_pairs(data: Data, scale: Scale | None, user_count: int) -> Integers:
    """A row of users and a row of the items that they liked, for a sample of those who did."""
    fond = np.flatnonzero(data.sum(_who_liked, scale, user_count))
    sample = np.random.default_rng(0).permutation(fond)[:_MOST_USERS]
    return np.hstack(list(data.map(_liked_by, scale, sample)))


def _liked(block: Block, scale: Scale | None) -> Integers:
    pairs = codes_of(block.X)
    return pairs[:, (pairs[0] >= 0) & (block.y >= scale.mean if scale else True)]


def _who_liked(block: Block, scale: Scale | None, user_count: int) -> Mask:
    return np.bincount(_liked(block, scale)[0], minlength=user_count) > 0


def _liked_by(block: Block, scale: Scale | None, users: Integers) -> Integers:
    pairs = _liked(block, scale)
    return pairs[:, np.isin(pairs[0], users)]


def codes_of(X: Design) -> Integers:
    """A row of users and a row of items, with -1 for the unknown."""
    codes: Integers = np.fmax(X.T, -1).astype(np.int64)
    return codes


def ranking_metrics(
    catalogue: Catalogue,
    taste_at: Callable[[int], Taste],
    item_counts: Integers,
    users: Integers,
    items: Integers,
) -> dict[str, Any]:
    """Means over users, given the held-out pairs that they liked. Empty if there are none."""
    popular = np.argsort(-item_counts, kind="stable")
    ours, baseline = [], []
    for user in np.unique(users).tolist():
        taste = taste_at(user)
        known = set(taste.items.tolist())
        # A pair that was also trained on is never listed, so it cannot count as a miss.
        if wanted := set(items[users == user].tolist()) - known:
            listed = catalogue.top(taste, LIST_LENGTH)[0]
            most_popular = popular[: LIST_LENGTH + len(known)].tolist()
            ours.append(_scores(listed.tolist(), wanted))
            baseline.append(_scores([each for each in most_popular if each not in known], wanted))
    if not ours:
        return {}
    return _means(np.array(ours)) | {"baseline": _means(np.array(baseline))}


def _scores(listed: list[int], wanted: set[int]) -> tuple[float, float, float]:
    hits = [place for place, item in enumerate(listed[:LIST_LENGTH]) if item in wanted]
    gain = _DISCOUNTS[hits].sum() / _DISCOUNTS[: len(wanted)].sum()
    return len(hits) / LIST_LENGTH, len(hits) / len(wanted), gain


def _means(scores: Matrix) -> dict[str, Any]:
    names = (f"{name}_at_{LIST_LENGTH}" for name in ("precision", "recall", "ndcg"))
    return dict(zip(names, scores.mean(axis=0).tolist(), strict=True))
