"""Weighted scores that add up over shards: every one of them, or an outline if they are many."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from app.arrays import Vector

MOST_EXACT_ROWS = 2**17
# Shares of the weight at which an outline is cut: close together in the tails, where rare
# classes and thresholds are decided.
_CUTS = (1 - np.cos(np.linspace(0, np.pi, 1025))) / 2
_MOST_OUTLINED_POINTS = 2**16


@dataclass(frozen=True)
class Distribution:
    scores: Vector
    weights: Vector
    exact: bool

    @classmethod
    def of(cls, scores: Vector, weights: Vector, exact: bool) -> Self:
        if exact or len(scores) <= len(_CUTS):
            return cls(scores, weights, exact)
        if weights.min() == weights.max():
            scores = np.sort(scores)
        else:
            order = np.argsort(scores)
            scores, weights = scores[order], weights[order]
        below = np.cumsum(weights)
        cuts = scores[np.searchsorted(below, _CUTS * below[-1])]
        # A score at a cut gets a piece to itself, so that rows which tie stay tied.
        sides = [np.searchsorted(scores, cuts, "left"), np.searchsorted(scores, cuts, "right")]
        ends = np.unique(np.concatenate([*sides, [0, len(scores)]]))
        return cls(scores[(ends[:-1] + ends[1:]) // 2], np.add.reduceat(weights, ends[:-1]), False)

    @classmethod
    def joined(cls, parts: Sequence["Distribution"]) -> Self:
        scores = np.concatenate([np.empty(0), *(part.scores for part in parts)])
        weights = np.concatenate([np.empty(0), *(part.weights for part in parts)])
        return cls(scores, weights, all(part.exact for part in parts))

    def __add__(self, other: "Distribution") -> "Distribution":
        both = self.joined([self, other])
        return (
            self.of(both.scores, both.weights, both.exact)
            if len(both.scores) > _MOST_OUTLINED_POINTS
            else both
        )
