"""How good the top-10 lists are, beside the same list of most popular items for everyone."""

from collections.abc import Callable
from typing import Any

import numpy as np

from app.arrays import Integers, Matrix
from app.ml.recommend.catalogue import Catalogue, Taste

LIST_LENGTH = 10
_MOST_USERS = 1000
_DISCOUNTS = 1 / np.log2(np.arange(LIST_LENGTH) + 2)


def ranking_metrics(
    catalogue: Catalogue,
    taste_at: Callable[[int], Taste],
    item_counts: Integers,
    users: Integers,
    items: Integers,
) -> dict[str, Any]:
    """Means over users, given the held-out pairs that they liked. Empty if there are none."""
    popular = np.argsort(-item_counts, kind="stable")
    sample = np.random.default_rng(0).permutation(np.unique(users))[:_MOST_USERS]
    in_sample = np.isin(users, sample)
    users, items = users[in_sample], items[in_sample]
    ours, baseline = [], []
    for user in sample.tolist():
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
