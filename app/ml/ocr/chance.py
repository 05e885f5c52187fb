"""Synthesis draws mostly single numbers, at which the standard library is far the quicker."""

from random import Random

import numpy as np

from app.ml.run import Run


class Chance(Random):
    def __init__(self, run: Run, stream: int) -> None:
        self.arrays: np.random.Generator = run.random(stream)
        super().__init__(int(self.arrays.integers(2**63)))
