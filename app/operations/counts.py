"""Counts of requests. Each API process keeps its own, and shares them through a file.

The file of a process that has died stays, so that no total ever falls.
"""

import asyncio
import shutil
from bisect import bisect_left
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import orjson

from app.settings import Settings
from app.storage.encoding import new_id

BUCKET_SECONDS = (0.0001, 0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 60.0)
_SHARE_SECONDS = 1

# By method, route and status: the requests in each bucket, those beyond, and their total seconds.
Tallies = defaultdict[tuple[str, str, int], list[float]]


def _no_tallies() -> Tallies:
    return defaultdict(lambda: [0.0] * (len(BUCKET_SECONDS) + 2))


def _folder(settings: Settings) -> Path:
    return settings.data_dir.resolve() / "counts"


def forget_counts(settings: Settings) -> None:
    with suppress(FileNotFoundError):
        shutil.rmtree(_folder(settings))


class RequestCounts:
    """Used from the event loop alone, so it needs no lock."""

    def __init__(self, settings: Settings) -> None:
        self._path = _folder(settings) / f"{new_id()}.json"
        self._tallies = _no_tallies()
        self._sharing_soon = False

    def add(self, method: str, route: str, status: int, seconds: float) -> None:
        tally = self._tallies[method, route, status]
        tally[bisect_left(BUCKET_SECONDS, seconds)] += 1
        tally[-1] += seconds
        if not self._sharing_soon:
            self._sharing_soon = True
            asyncio.get_running_loop().call_later(_SHARE_SECONDS, self._share)

    def totals(self) -> Tallies:
        """Over all processes. Only shared counts are read, or the next scrape might see fewer."""
        self._share()
        totals = _no_tallies()
        for path in self._path.parent.glob("*.json"):
            for key, tally in orjson.loads(path.read_bytes()):
                total = totals[tuple(key)]
                total[:] = map(sum, zip(total, tally, strict=True))
        return totals

    def _share(self) -> None:
        self._sharing_soon = False
        draft = self._path.with_suffix(".new")
        # On a full disk the counts wait in memory, and the rest of a scrape is still wanted.
        with suppress(OSError):
            draft.parent.mkdir(exist_ok=True)
            draft.write_bytes(orjson.dumps(list(self._tallies.items())))
            draft.replace(self._path)
