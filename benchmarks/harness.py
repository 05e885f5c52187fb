"""A case is some data, the contenders that each get it, and the goals that judge them."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.goals import OURS, Goal, faster

__all__ = ["OURS", "SHARED_DATA", "Case", "Contender", "as_returned", "is_trial", "scaled"]

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"
TRIAL_VARIABLE = "BENCHMARK_TRIAL"
_TRIAL_SHRINKAGE = 50
_FEWEST_TRIAL_ROWS = 1000


@dataclass(frozen=True)
class Contender:
    """One whose name starts with "fitserve" runs in this environment, any other in the peers'."""

    run: Callable[[Any], Any]  # timed; gets the data
    quality: Callable[[Any, Any], float] | None = None  # gets what `run` returned, and the data
    library: str = ""  # imported before the clock starts
    # Not timed. What it yields takes the data's place, and any server in it has its memory read.
    start: Callable[[Any], AbstractContextManager[Any]] = nullcontext
    runs: int = 0  # exactly this many, not as many as its speed allows
    seconds: Callable[[Any], float] | None = None  # for a `run` that reports its own time
    shows_memory: bool = True


@dataclass(frozen=True)
class Case:
    name: str
    make_data: Callable[[], Any]
    quality_name: str
    contenders: dict[str, Contender]
    goals: tuple[Goal, ...] = (faster(2),)


def as_returned(result: float, data: Any) -> float:
    """The `quality` of a contender whose `run` returns it."""
    return result


def is_trial() -> bool:
    return TRIAL_VARIABLE in os.environ


def scaled(rows: int) -> int:
    """Far fewer in a trial, which only shows that the cases run."""
    return min(rows, max(rows // _TRIAL_SHRINKAGE, _FEWEST_TRIAL_ROWS)) if is_trial() else rows
