"""Gradient descent, conjugate gradient, BFGS and L-BFGS for any objective (Nocedal and Wright).

Each method is a generator of ever better states; `follow` records them and decides when to stop.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Literal

import numpy as np
import scipy

from app.arrays import Vector
from app.errors import InvalidInput
from app.ml.optimize.line_search import Objective, Problem, State, line_search, soft_threshold
from app.ml.run import Run

Solver = Literal["gradient_descent", "conjugate_gradient", "bfgs", "lbfgs"]
# Multiplies a gradient by an estimate of the inverse Hessian.
Preconditioner = Callable[[Vector], Vector]
# A step, the change of gradient along it, and their product.
_Secant = tuple[Vector, Vector, float]

LBFGS_MEMORY = 10
# A cost this many times the first one is not coming back.
RUNAWAY = 1e6
# A run that ends this many times above its lowest cost was on the same way.
_RELAPSE = 3.0
# A share of the cost that is well clear of rounding error.
_NOTICEABLE = 1e-10
_POWER_ITERATIONS = 12


@dataclass(frozen=True)
class Solution:
    point: Vector
    cost: float
    gradient: Vector
    iterations: int
    converged: bool


def minimize(
    objective: Objective,
    start: Vector,
    solver: Solver,
    run: Run,
    *,
    max_iterations: int,
    tolerance: float,
    learning_rate: float | None = None,
    l1: Vector | None = None,
) -> Solution:
    """Minimise objective + Σ l1·|point|, reporting each iteration's cost to `run`.

    It stops once iterations change the cost by less than `tolerance` times itself. Only gradient
    descent reads `learning_rate`, and without one it searches for each step's length.
    """
    problem = Problem(objective, l1)
    first = starting_state(problem, start)
    steps = iterates(problem, first, solver, max_iterations, learning_rate)
    return follow(steps, first, run, max_iterations, tolerance)


def iterates(
    problem: Problem, first: State, solver: Solver, count: int, learning_rate: float | None = None
) -> Iterator[State]:
    """The states after `first`, for `follow` to take up to `count` of."""
    if solver == "gradient_descent" and learning_rate is not None:
        return _fixed_steps(problem, first, learning_rate, count)
    if solver == "conjugate_gradient":
        return _conjugate_gradient(problem, first)
    if solver == "bfgs":
        return _bfgs(problem, first)
    return lbfgs(problem, first, LBFGS_MEMORY if solver == "lbfgs" else 0)


def starting_state(problem: Problem, start: Vector) -> State:
    with np.errstate(all="ignore"):
        state = problem.at(start)
        if math.isfinite(state.cost + state.gradient @ state.gradient):
            return state
    raise overflow()


def overflow() -> InvalidInput:
    return InvalidInput(
        "The cost overflows, because the target, a feature or a starting weight is too large. "
        'Express it in larger units, or set prepare.scale to "standard".'
    )


def follow(
    steps: Iterator[State],
    state: State,
    run: Run,
    max_iterations: int,
    tolerance: float,
    patience: int = 3,
) -> Solution:
    """Take steps until `patience` in a row barely change the cost, or none can lower it."""
    iterations = calm = 0
    # A trial step may overflow; it is then shortened or refused.
    with np.errstate(all="ignore"):
        for following in islice(steps, max_iterations):
            iterations += 1
            calm = calm + 1 if abs(state.cost - following.cost) < tolerance * abs(state.cost) else 0
            state = following
            run.report(iterations / max_iterations, state.cost)
            if calm == patience:
                break
    converged = calm == patience or iterations < max_iterations
    return Solution(state.point, state.cost, state.gradient, iterations, converged)


def diverged(rate: float, suggestion: float) -> InvalidInput:
    return InvalidInput(
        f"Training diverged: with learning_rate {rate:g} the cost grew instead of falling. Try a "
        f"smaller learning_rate such as {min(suggestion, rate / 3):.1g}, or leave it out to have "
        "one chosen."
    )


def _fixed_steps(problem: Problem, first: State, rate: float, count: int) -> Iterator[State]:
    state, lowest = first, first.cost
    for step in range(1, count + 1):
        point = state.point - rate * state.smooth_gradient
        state = problem.at(
            point if problem.l1 is None else soft_threshold(point, rate * problem.l1)
        )
        lowest = min(lowest, state.cost)
        at_the_end = min(first.cost, _RELAPSE * lowest) + _NOTICEABLE * first.cost
        if not state.cost <= (RUNAWAY * first.cost if step < count else at_the_end):
            raise diverged(rate, 1 / _sharpest_curvature(problem, first))
        yield state


def _sharpest_curvature(problem: Problem, state: State) -> float:
    """The Hessian's largest eigenvalue, by power iteration on differences of gradients."""
    change, nudge = state.gradient, 1e-7 * (1 + np.linalg.norm(state.point))
    for _ in range(_POWER_ITERATIONS):
        nearby = state.point + change * (nudge / np.linalg.norm(change))
        change = problem.at(nearby).smooth_gradient - state.smooth_gradient
    curvature = float(np.linalg.norm(change) / nudge)
    return curvature if 0 < curvature < math.inf else 1.0


def _first_length(state: State) -> float:
    """With no curvature known yet, try a step of length one, or the least that can be noticed."""
    norm = float(np.linalg.norm(state.gradient)) or 1.0
    return max(1.0, _NOTICEABLE * abs(state.cost) / norm) / norm


def _conjugate_gradient(problem: Problem, state: State) -> Iterator[State]:
    """Polak-Ribière directions, restarted whenever one fails to lead down."""
    direction, length = -state.gradient, _first_length(state)
    while following := (
        line_search(problem, state, direction, length, flatness=0.1)
        or line_search(problem, state, direction := -state.gradient, _first_length(state))
    ):
        old, new = state.gradient, following.gradient
        direction = max(float(new @ (new - old) / (old @ old)), 0.0) * direction - new
        # Expect as much gain from the next step as this one gave.
        length = float(2 * (following.cost - state.cost) / (new @ direction))
        yield (state := following)


def _secant(problem: Problem, before: State, after: State) -> _Secant:
    step, change = after.point - before.point, after.smooth_gradient - before.smooth_gradient
    if problem.l1 is not None:
        # Weights held at zero are no part of the problem being solved just now.
        change[step == 0] = 0.0
    return step, change, float(step @ change)


def _bfgs(problem: Problem, state: State) -> Iterator[State]:
    blas = scipy.linalg.blas
    inverse = None  # of the Hessian; only its upper triangle is kept
    while True:
        following = None
        if inverse is not None:
            following = line_search(problem, state, blas.dsymv(-1.0, inverse, state.gradient))
        if following is None:
            inverse = None
            following = line_search(problem, state, -state.gradient, _first_length(state))
        if following is None:
            return
        step, change, product = _secant(problem, state, following)
        if product > 0:
            if inverse is None:
                inverse = np.eye(len(step), order="F")
                inverse *= product / (change @ change)
            mapped = blas.dsymv(1 / product, inverse, change)
            other = step * ((1 + change @ mapped) / (2 * product)) - mapped
            inverse = blas.dsyr2(1.0, step, other, a=inverse, overwrite_a=True)
        yield (state := following)


def lbfgs(
    problem: Problem, state: State, memory: int, precondition: Preconditioner = np.asarray
) -> Iterator[State]:
    """With no memory this is steepest descent, trying Barzilai and Borwein's step length first."""
    secants: deque[_Secant] = deque(maxlen=memory)
    scale = _first_length(state) if precondition is np.asarray else 1.0
    while following := (
        line_search(problem, state, _two_loops(state.gradient, secants, scale, precondition))
        or line_search(problem, state, -state.gradient, _first_length(state))
    ):
        step, change, product = _secant(problem, state, following)
        yield (state := following)
        if product > 0:
            secants.append((step, change, product))
            scale = float(product / (change @ precondition(change)))


def _two_loops(
    gradient: Vector, secants: deque[_Secant], scale: float, precondition: Preconditioner
) -> Vector:
    add, dot = scipy.linalg.blas.daxpy, scipy.linalg.blas.ddot
    direction, shares = -gradient, []
    for step, change, product in reversed(secants):
        shares.append(dot(step, direction) / product)
        direction = add(change, direction, a=-shares[-1])
    direction = scale * precondition(direction)
    for step, change, product in secants:
        direction = add(step, direction, a=shares.pop() - dot(change, direction) / product)
    return direction
