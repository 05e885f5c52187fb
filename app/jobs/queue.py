"""The jobs table as a queue. It knows no kinds of job.

A running job is held under a lease, and every write for it names its attempt, so a worker that
has lost its job cannot change it.
"""

import time
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Row, delete, func, insert, select, update

from app.errors import NotFound, Overloaded, problem
from app.storage.encoding import new_id, timestamp
from app.storage.schema import jobs
from app.storage.store import UNFINISHED, Store

LEASE_SECONDS = 15
_MOST_DEATHS = 3
_KEPT_DYING = problem(
    500,
    "worker_died",
    f"The job's process died {_MOST_DEATHS} times, most likely for lack of memory. "
    "Use fewer rows or features, or a machine with more memory.",
)


class Attempt(NamedTuple):
    job_id: str
    number: int

    def is_current(self) -> ColumnElement[bool]:
        running = jobs.c.status == "running"
        return (jobs.c.id == self.job_id) & (jobs.c.attempt == self.number) & running


def add(
    connection: Connection, kind: str, request: dict[str, Any], inputs: dict[str, str], limit: int
) -> str:
    waiting = connection.execute(select(func.count()).where(jobs.c.status == "queued")).scalar_one()
    if waiting >= limit:
        raise Overloaded(f"{waiting:,} jobs are already waiting. Try again when some have ended.")
    job_id = new_id()
    row = {"id": job_id, "kind": kind, "request": request, "inputs": inputs, "status": "queued"}
    connection.execute(
        insert(jobs), row | {"created_at": time.time(), "progress": 0, "attempt": 0, "deaths": 0}
    )
    return job_id


def find(store: Store, job_id: str) -> Row[Any]:
    with store.database.read() as connection:
        if row := connection.execute(select(jobs).where(jobs.c.id == job_id)).first():
            return row
    raise NotFound(f'No job "{job_id[:100]}". GET /v1/jobs lists them.')


def describe(row: Row[Any]) -> dict[str, Any]:
    plain = ("id", "kind", "status", "progress", "cost", "error", "result", "request")
    times = ("created_at", "started_at", "finished_at")
    return {name: getattr(row, name) for name in plain} | {
        name: timestamp(getattr(row, name)) for name in times
    }


def cancel(store: Store, job_id: str) -> None:
    """It counts as cancelled at once; the runner then stops whatever works on it."""
    with store.database.write() as connection:
        unfinished = (jobs.c.id == job_id) & jobs.c.status.in_(UNFINISHED)
        _end(connection, unfinished, "cancelled")
    store.job_changes.send()


def claim(store: Store) -> Attempt | None:
    oldest = select(func.min(jobs.c.position)).where(jobs.c.status == "queued")
    with store.database.read() as connection:
        if connection.scalar(oldest) is None:
            return None
    now = time.time()
    start = update(jobs).where(jobs.c.position == oldest.scalar_subquery())
    start = start.values(
        status="running",
        attempt=jobs.c.attempt + 1,
        lease_until=now + LEASE_SECONDS,
        started_at=now,
    )
    with store.database.write() as connection:
        row = connection.execute(start.returning(jobs.c.id, jobs.c.attempt)).first()
    return Attempt(*row) if row else None


def current_attempts(store: Store) -> set[Attempt]:
    running = select(jobs.c.id, jobs.c.attempt).where(jobs.c.status == "running")
    with store.database.read() as connection:
        return {Attempt(*row) for row in connection.execute(running)}


def report(store: Store, attempt: Attempt, progress: float, cost: float | None) -> bool:
    """False once the job has been cancelled or given to another worker."""
    with store.database.write() as connection:
        query = update(jobs).where(attempt.is_current()).values(progress=progress, cost=cost)
        held = connection.execute(query).rowcount > 0
    store.job_changes.send()
    return held


def succeed(
    store: Store, attempt: Attempt, commit: Callable[[Connection], object], cost: float | None
) -> None:
    with store.database.write() as connection:
        if connection.scalar(select(jobs.c.id).where(attempt.is_current())):
            result = commit(connection)
            _end(
                connection, attempt.is_current(), "succeeded", result=result, progress=1, cost=cost
            )
    store.job_changes.send()


def fail(store: Store, attempt: Attempt, error: dict[str, Any]) -> None:
    with store.database.write() as connection:
        _end(connection, attempt.is_current(), "failed", error=error)
    store.job_changes.send()


def give_back(store: Store, attempt: Attempt, died: bool) -> None:
    with store.database.write() as connection:
        _retry(connection, attempt.is_current(), died)
    store.job_changes.send()


def keep_up(store: Store, held: Collection[Attempt]) -> None:
    """Renew these leases, and take back the jobs of runners that have not renewed theirs."""
    now = time.time()
    with store.database.write() as connection:
        for attempt in held:
            renewal = update(jobs).where(attempt.is_current())
            connection.execute(renewal.values(lease_until=now + LEASE_SECONDS))
        _retry(connection, (jobs.c.status == "running") & (jobs.c.lease_until < now), died=True)


def forget_old(store: Store) -> None:
    finished = jobs.c.status.not_in(UNFINISHED)
    newest_first = select(jobs.c.position).where(finished).order_by(jobs.c.position.desc())
    old = newest_first.offset(store.settings.finished_jobs_kept)
    with store.database.write() as connection:
        connection.execute(delete(jobs).where(jobs.c.position.in_(old)))


def _retry(connection: Connection, which: ColumnElement[bool], died: bool) -> None:
    deaths = jobs.c.deaths + int(died)
    _end(connection, which & (deaths >= _MOST_DEATHS), "failed", error=_KEPT_DYING)
    again = update(jobs).where(which).values(status="queued", progress=0, cost=None, deaths=deaths)
    connection.execute(again)


def _end(connection: Connection, which: ColumnElement[bool], status: str, **fields: Any) -> None:
    ending = update(jobs).where(which).values(status=status, finished_at=time.time(), **fields)
    connection.execute(ending)
