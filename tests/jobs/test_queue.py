"""Two runners on one queue, by a clock that the test moves."""

import itertools
from contextlib import closing
from types import SimpleNamespace

import pytest

from app.jobs import leases, queue
from app.jobs.leases import LEASE_SECONDS, Leases
from app.settings import Settings
from app.storage.migrate import migrate
from app.storage.schema import jobs
from app.storage.store import Store

LEASE = int(LEASE_SECONDS)


@pytest.fixture
def store(tmp_path):
    with closing(Store(Settings(data_dir=tmp_path, finished_jobs_kept=2))) as store:
        migrate(store.database)
        yield store


@pytest.fixture
def clock(monkeypatch):
    """The time of day is far in the past, as a host's may be."""
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now, time=itertools.count().__next__)
    monkeypatch.setattr(leases, "time", clock)
    return clock


def submit(store):
    with store.database.write() as connection:
        return queue.add(connection, "train", {}, {}, limit=10)


def test_a_job_is_taken_only_from_a_runner_that_has_been_silent_for_a_whole_lease(store, clock):
    job, first = submit(store), queue.claim(store)
    holder, other = Leases(store), Leases(store)

    def status_after(seconds, *looks):
        for _ in range(seconds):
            clock.now += 1
            for runner, held in looks:
                runner.keep_up(held)
        return queue.find(store, job).status

    assert status_after(3 * LEASE, (holder, [first]), (other, [])) == "running"
    # Neither reaches the database, and the other is the first to be back.
    status_after(3 * LEASE)
    assert status_after(LEASE - 1, (other, [])) == "running"
    assert status_after(3, (other, [])) == "queued"

    second = queue.claim(store)
    assert holder.keep_up([first]) == {second}
    assert not queue.report(store, first, 0.5, None)
    assert not queue.succeed(store, first, pytest.fail, None)
    queue.fail(store, first, queue.DIED)
    queue.give_back(store, first)
    assert queue.succeed(store, second, lambda _: {"by": "second"}, None)
    assert queue.find(store, job).result == {"by": "second"}


def test_a_lease_that_is_renewed_at_the_last_moment_holds(store, clock):
    job, attempt, holder = submit(store), queue.claim(store), Leases(store)
    seen = queue.find(store, job).lease_until
    clock.now += LEASE
    holder.keep_up([attempt])
    queue.take_back(store, attempt, seen)
    assert queue.find(store, job).status == "running"


def test_only_the_oldest_finished_jobs_are_forgotten(store):
    waiting, *finished = (submit(store) for _ in range(5))
    for job in finished:
        queue.cancel(store, job)
    queue.forget_old(store)
    with store.database.read() as connection:
        assert {job.id for job in connection.execute(jobs.select())} == {waiting, *finished[-2:]}
