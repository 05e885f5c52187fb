"""The jobs table as a queue. It knows no kinds of job.

A running job is held under a lease, and every write for it names its attempt, so a worker that
has lost its job cannot change it.
"""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Row, delete, func, insert, select, update

from app.errors import NotFound, Overloaded, Unavailable, problem
from app.storage.encoding import new_id, timestamp
from app.storage.reserve import deleting
from app.storage.schema import jobs
from app.storage.store import UNFINISHED, Store
from app.web.caller import caller

# A problem document.
Failure = dict[str, Any]

_MOST_TRIES = 3
DIED = problem(
    500,
    "worker_died",
    f"The job's process died {_MOST_TRIES} times. Look in the system's log for what stops it, "
    "and submit the job again.",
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
    row["submitter"] = caller.get().name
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
    with deleting(store) as connection:
        unfinished = (jobs.c.id == job_id) & jobs.c.status.in_(UNFINISHED)
        _end(connection, unfinished, "cancelled")
    store.job_changes.send()


def claim(store: Store) -> Attempt | None:
    oldest = select(func.min(jobs.c.position)).where(jobs.c.status == "queued")
    with store.database.read() as connection:
        if connection.scalar(oldest) is None:
            return None
    start = update(jobs).where(jobs.c.position == oldest.scalar_subquery())
    start = start.values(status="running", attempt=jobs.c.attempt + 1, started_at=time.time())
    with store.database.write() as connection:
        row = connection.execute(start.returning(jobs.c.id, jobs.c.attempt)).first()
    return Attempt(*row) if row else None


def report(store: Store, attempt: Attempt, progress: float, cost: float | None) -> bool:
    """False once the job has been cancelled or given to another worker."""
    with store.database.write() as connection:
        query = update(jobs).where(attempt.is_current()).values(progress=progress, cost=cost)
        held = connection.execute(query).rowcount > 0
    store.job_changes.send()
    return held


def succeed(
    store: Store, attempt: Attempt, commit: Callable[[Connection], object], cost: float | None
) -> bool:
    """False, with nothing committed, if the job is no longer this attempt's."""
    with store.database.write() as connection:
        if held := bool(connection.scalar(select(jobs.c.id).where(attempt.is_current()))):
            result = commit(connection)
            _end(
                connection, attempt.is_current(), "succeeded", result=result, progress=1, cost=cost
            )
    store.job_changes.send()
    return held


def fail(store: Store, attempt: Attempt, failure: Failure) -> None:
    """A failure that may pass, such as a restart of the database, puts the job back in line."""
    with store.database.write() as connection:
        if failure == DIED or failure["status"] == Unavailable.status:
            _retry(connection, attempt.is_current(), failure)
        else:
            _end(connection, attempt.is_current(), "failed", error=failure)
    store.job_changes.send()


def give_back(store: Store, attempt: Attempt) -> None:
    """Its runner is stopping, which is not held against the job."""
    with store.database.write() as connection:
        _requeue(connection, attempt.is_current())
    store.job_changes.send()


def take_back(store: Store, attempt: Attempt, lease: float | None) -> None:
    """Unless its runner has renewed the lease after all."""
    with store.database.write() as connection:
        _retry(connection, attempt.is_current() & (jobs.c.lease_until == lease), DIED)
    store.job_changes.send()


def forget_old(store: Store) -> None:
    finished = jobs.c.status.not_in(UNFINISHED)
    newest_first = select(jobs.c.position).where(finished).order_by(jobs.c.position.desc())
    old = newest_first.offset(store.settings.finished_jobs_kept)
    with store.database.write() as connection:
        connection.execute(delete(jobs).where(jobs.c.position.in_(old)))


def _retry(connection: Connection, which: ColumnElement[bool], failure: Failure) -> None:
    deaths = jobs.c.deaths + 1
    _end(connection, which & (deaths >= _MOST_TRIES), "failed", error=failure)
    _requeue(connection, which, deaths=deaths)


def _requeue(connection: Connection, which: ColumnElement[bool], **fields: Any) -> None:
    again = update(jobs).where(which).values(status="queued", progress=0, cost=None, **fields)
    connection.execute(again)


def _end(connection: Connection, which: ColumnElement[bool], status: str, **fields: Any) -> None:
    ending = update(jobs).where(which).values(status=status, finished_at=time.time(), **fields)
    connection.execute(ending)
