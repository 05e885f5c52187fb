"""A step along a direction that meets the strong Wolfe conditions (Nocedal and Wright, 3.5).

An L1 penalty is handled one orthant at a time (Andrew and Gao, 2007): a weight that would change
sign stops at exactly zero.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from app.arrays import Vector

_SUFFICIENT_DECREASE = 1e-4
_MOST_TRIALS = 40
_GROWTH = 4.0
_ROUNDING = 4 * float(np.finfo(np.float64).eps)


class Objective(Protocol):
    def __call__(self, point: Vector, /) -> tuple[float, Vector]:
        """The cost at a flat vector of parameters, and its gradient as a new array."""


@dataclass(frozen=True)
class State:
    point: Vector
    cost: float  # with the L1 penalty
    smooth_gradient: Vector  # without it
    gradient: Vector  # the shortest subgradient of the whole cost: zero at the optimum


def soft_threshold(values: Vector, amount: Vector | float) -> Vector:
    shrunk: Vector = values - np.clip(values, -amount, amount)
    return shrunk


@dataclass(frozen=True)
class Problem:
    """A smooth objective plus Σ l1·|point|."""

    objective: Objective
    l1: Vector | None = None

    def at(self, point: Vector) -> State:
        cost, gradient = self.objective(point)
        if self.l1 is None:
            return State(point, cost, gradient, gradient)
        shortest = np.where(
            point == 0, soft_threshold(gradient, self.l1), gradient + self.l1 * np.sign(point)
        )
        return State(point, cost + float(self.l1 @ np.abs(point)), gradient, shortest)


class _Trial(NamedTuple):
    length: float
    cost: float
    slope: float


def line_search(
    problem: Problem, start: State, direction: Vector, length: float = 1.0, flatness: float = 0.9
) -> State | None:
    """A lower point where the slope has shrunk to `flatness` of itself; None if there is none."""
    if problem.l1 is not None:
        leaves_uphill = (start.point == 0) & (direction * start.gradient >= 0) & (problem.l1 > 0)
        direction = np.where(leaves_uphill, 0.0, direction)
    slope = float(start.gradient @ direction)
    low, high, best = _Trial(0.0, start.cost, slope), None, None
    for _ in range(_MOST_TRIALS):
        if not -slope * length > _ROUNDING * abs(start.cost):
            break
        point = start.point + length * direction
        if problem.l1 is not None:
            point[(point * start.point < 0) & (problem.l1 > 0)] = 0.0
        state = problem.at(point)
        trial = _Trial(length, state.cost, float(state.gradient @ direction))
        promised = float(start.gradient @ (point - start.point))
        if not state.cost < min(start.cost + _SUFFICIENT_DECREASE * promised, low.cost):
            high = trial
        elif abs(trial.slope) <= -flatness * slope or _reached_a_kink(problem, start, point):
            return state
        else:
            if trial.slope * (length - low.length) > 0:
                high = low
            low, best = trial, state
        length = length * _GROWTH if high is None else _between(low, high)
    return best


def _reached_a_kink(problem: Problem, start: State, point: Vector) -> bool:
    return problem.l1 is not None and bool(start.point[point == 0].any())


def _between(low: _Trial, high: _Trial) -> float:
    """The minimum of the parabola through both trials, kept away from either end."""
    span = high.length - low.length
    bend = high.cost - low.cost - low.slope * span
    share = -low.slope * span / (2 * bend) if 0 < bend < math.inf else 0.0
    return low.length + span * min(max(share, 0.05), 0.9)
