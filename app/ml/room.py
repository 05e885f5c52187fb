"""How much prepared data a process may hold. What does not fit is made again on each pass."""

import threading
import weakref


class Room:
    def __init__(self, size: float) -> None:
        self.size = size
        self.used = 0.0
        # Re-entrant, as the collector may free a holder while this thread admits another.
        self._lock = threading.RLock()

    def admits(self, holder: object, size: float) -> bool:
        """First come, first kept. The bytes are free again once the holder is gone."""
        with self._lock:
            if self.used + size > self.size:
                return False
            self.used += size
        weakref.finalize(holder, self._free, size)
        return True

    def _free(self, size: float) -> None:
        with self._lock:
            self.used -= size
