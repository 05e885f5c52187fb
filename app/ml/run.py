"""What travels with a fit apart from its settings: seed, progress, history and notes."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

# Gets the share done and the latest cost, and raises to cancel the fit.
Listener = Callable[[float, float | None], None]


def _ignore(progress: float, cost: float | None) -> None:
    pass


@dataclass(frozen=True)
class Run:
    seed: int = 0
    listener: Listener = _ignore
    notes: list[str] = field(default_factory=list)
    history: dict[str, list[Any]] = field(default_factory=dict)
    start: float = 0.0
    end: float = 1.0

    def random(self, stream: int = 0) -> np.random.Generator:
        """A fresh generator: the same seed and stream always give the same numbers."""
        return np.random.default_rng([self.seed, stream])

    def report(self, share_done: float, cost: float | None = None) -> None:
        """Call at least every half second: this is also where a fit is cancelled."""
        if cost is not None:
            self.record("cost", float(cost))
        self.listener(self._position(share_done), cost)

    def record(self, series: str, value: Any) -> None:
        self.history.setdefault(series, []).append(value)

    def note(self, sentence: str) -> None:
        if sentence not in self.notes:
            self.notes.append(sentence)

    def part(self, start: float, end: float) -> Self:
        """A stage that covers this stretch of the progress."""
        return replace(self, start=self._position(start), end=self._position(end))

    def trial(self, start: float, end: float) -> Self:
        """A stage whose model is thrown away, along with its costs, history and notes."""
        return replace(
            self.part(start, end),
            listener=lambda progress, cost: self.listener(progress, None),
            notes=[],
            history={},
        )

    def _position(self, share: float) -> float:
        return self.start + (self.end - self.start) * min(share, 1.0)
