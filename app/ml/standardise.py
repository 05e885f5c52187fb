"""A numeric target brought near 0 and 1, so that a fit works alike at any scale."""

import numpy as np

from app.arrays import Vector


def centre_and_spread(y: Vector) -> tuple[float, float]:
    """The median, and a power of two near the deviation: dividing by it rounds nothing."""
    # Dividing by the largest value first keeps the squares from overflowing.
    largest = float(np.abs(y).max()) or 1.0
    deviation = float(np.std(y / largest)) * largest or largest
    median = np.partition(y, len(y) // 2)[len(y) // 2]
    return float(median), 2.0 ** min(round(np.log2(deviation)), 1023)
