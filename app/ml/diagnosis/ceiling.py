"""Ceiling analysis: what a pipeline would score as each stage in turn is made perfect."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any


def ceiling_analysis(stages: Sequence[str], score: Callable[[int], float]) -> dict[str, Any]:
    """`score(n)` is the end-to-end score when the first n stages give their true outputs."""
    scores = [score(perfect) for perfect in range(len(stages) + 1)]
    gains = [after - before for before, after in pairwise(scores)]
    return {
        "overall": scores[0],
        "stages": [
            {"stage": stage, "score_if_perfect": after, "gain": gain}
            for stage, after, gain in zip(stages, scores[1:], gains, strict=True)
        ],
        "work_on": stages[gains.index(max(gains))] if max(gains) > 0 else None,
    }
