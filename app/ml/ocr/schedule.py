"""How long training goes on, and at what rate.

The rate is steady until half of the time is gone, and then fades over as many rounds again. So
the clock decides nothing but the number of rounds, and that number repeats a training.
"""

import time
from collections.abc import Callable, Iterator

_RATE = 0.0015
_WARM_UP_ROUNDS = 5
_LEAST_ROUNDS = 20
# The first rounds may compile kernels, which says nothing of the pace.
_UNTIMED_ROUNDS = 2
# Shares of the time kept for a slower second half, and rounds' worth kept for the validation.
_SLACK = 0.04
_CLOSING_ROUNDS = 3


class Schedule:
    def __init__(
        self, seconds: float, rounds: int | None, clock: Callable[[], float] = time.monotonic
    ) -> None:
        """Given `rounds`, the clock has no say."""
        self.seconds, self.total, self.timed = seconds, rounds, rounds is None
        self.clock, self.started = clock, clock()
        self.done = 0

    def rates(self) -> Iterator[float]:
        """One for each round."""
        timed_from = 0.0
        while self.done != self.total:
            if self.done == _UNTIMED_ROUNDS:
                timed_from = self._elapsed()
            if self.timed and 2 * self.done >= _LEAST_ROUNDS:
                pace = (self._elapsed() - timed_from) / (self.done - _UNTIMED_ROUNDS)
                left = self.seconds - self._elapsed() - _CLOSING_ROUNDS * pace
                if self.total is None and (self.done + 2) * pace >= left - _SLACK * self.seconds:
                    self.total = 2 * self.done
                if left < pace and self.done >= _LEAST_ROUNDS:
                    return
            fading = 2 * (1 - self.done / self.total) if self.total else 1.0
            self.done += 1
            yield _RATE * min(self.done / _WARM_UP_ROUNDS, fading, 1.0)

    @property
    def cut_short(self) -> bool:
        return self.done != self.total

    def share_done(self) -> float:
        return self.done / self.total if self.total else min(self._elapsed() / self.seconds, 0.5)

    def _elapsed(self) -> float:
        return self.clock() - self.started
