"""Finds the running jobs whose runner has gone, without comparing the clocks of two hosts.

A runner keeps changing its jobs' `lease_until`. Another takes a job back once it has watched that
value stand still for a whole lease.
"""

import time
from collections.abc import Collection

from sqlalchemy import select, update

from app.jobs import queue
from app.storage.schema import jobs
from app.storage.store import Store

LEASE_SECONDS = 15.0
_RENEWALS_A_LEASE = 5


class Leases:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._first_seen: dict[tuple[queue.Attempt, float | None], float] = {}
        self._renewed_at = self._looked_at = time.monotonic()

    def keep_up(self, held: Collection[queue.Attempt]) -> set[queue.Attempt]:
        """Renew these, take back the abandoned, and return all attempts that were running."""
        running = select(jobs.c.id, jobs.c.attempt, jobs.c.lease_until).filter_by(status="running")
        with self._store.database.read() as connection:
            rows = connection.execute(running)
            leases = {queue.Attempt(job_id, number): lease for job_id, number, lease in rows}
        self._take_back({each: lease for each, lease in leases.items() if each not in held})
        if held and time.monotonic() - self._renewed_at > LEASE_SECONDS / _RENEWALS_A_LEASE:
            self._renew(held)
        return set(leases)

    def _renew(self, held: Collection[queue.Attempt]) -> None:
        renewal = update(jobs).values(lease_until=time.time() + LEASE_SECONDS)
        with self._store.database.write() as connection:
            for attempt in held:
                connection.execute(renewal.where(attempt.is_current()))
        self._renewed_at = time.monotonic()

    def _take_back(self, leases: dict[queue.Attempt, float | None]) -> None:
        now = time.monotonic()
        # While this runner could not reach the database, the others could not renew either.
        watched = self._first_seen if now - self._looked_at < LEASE_SECONDS / 2 else {}
        self._first_seen = {seen: watched.get(seen, now) for seen in leases.items()}
        self._looked_at = now
        for (attempt, lease), since in self._first_seen.items():
            if now - since > LEASE_SECONDS:
                queue.take_back(self._store, attempt, lease)
