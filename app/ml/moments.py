"""Weighted means and centred cross-products, merged block by block (Chan, Golub and LeVeque)."""

from dataclasses import dataclass

import numpy as np

from app.arrays import Matrix, Vector, dense
from app.ml.data import Block


@dataclass(frozen=True)
class Moments:
    weight: float
    mean: Vector
    scatter: Matrix  # Σ w (x - mean)(x - mean)ᵀ

    def __add__(self, other: "Moments") -> "Moments":
        weight = self.weight + other.weight
        gap = other.mean - self.mean
        share = other.weight / weight
        between = np.outer(gap, gap) * (self.weight * share)
        return Moments(weight, self.mean + gap * share, self.scatter + other.scatter + between)


def block_moments(block: Block, with_target: bool = False) -> Moments:
    """A step. `with_target` appends y as a last column."""
    X = dense(block.X)
    if with_target:
        X = np.column_stack([X, block.y])
    mean = np.average(X, axis=0, weights=block.weights)
    centred = (X - mean) * np.sqrt(block.weights)[:, None]
    return Moments(float(block.weights.sum()), mean, centred.T @ centred)
