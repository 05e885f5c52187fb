"""One class against the rest: minimise ½‖w‖² + Σ cost·max(0, 1 − sign·(score + intercept))."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from app.arrays import Vector

_TIE = 1e-12


@dataclass(eq=False)
class Machine:
    """A problem and its solution so far. Raising `costs` leaves the solution a valid start."""

    signs: Vector  # +1 for the class and −1 for the rest
    costs: Vector  # c times each row's weight; 0 holds a row out
    alphas: Vector  # the dual variables, from 0 to `costs`
    scores: Vector  # of every row, without the intercept; up to date once a solver has ended
    weights: Vector  # only from the linear solvers
    objective: float = 0.0  # what the solver is minimising
    converged: bool = False

    @classmethod
    def untrained(cls, signs: Vector, costs: Vector, width: int) -> Self:
        return cls(signs, costs, np.zeros(len(signs)), np.zeros(len(signs)), np.zeros(width))

    def dual_objective(self) -> float:
        return float(self.alphas @ (self.signs * self.scores / 2 - 1))

    def intercept(self) -> float:
        """The best one for these scores: the middle of the range, where several are as good.

        The loss's slope starts at minus the positive rows' cost, and rises by a row's cost at the
        intercept that puts the row on its margin. So the answer is a weighted quantile.
        """
        used = self.costs > 0
        kinks, costs = (self.signs - self.scores)[used], self.costs[used]
        if not len(kinks):
            return 0.0
        order = np.argsort(kinks)
        risen, fall = np.cumsum(costs[order]), costs @ (self.signs[used] > 0)
        ends = np.searchsorted(risen, [fall * (1 - _TIE), fall * (1 + _TIE)])
        return float(kinks[order[np.minimum(ends, len(order) - 1)]].mean())


class Solver(Protocol):
    def solve(self, machine: Machine, tolerance: float, iterations: int) -> Iterator[float]:
        """Improve the machine in short steps, yielding its worst error in a margin after each."""
