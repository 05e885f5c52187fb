"""Time, memory and disk that run out."""

import asyncio
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import psutil
import pytest

from app.serving import cache
from app.settings import MEGABYTE, Settings
from tests.support import readers
from tests.support.faults import LARGE_MODEL, is_gone, large_table, query
from tests.support.live import Live, offers
from tests.support.service import ok, refusal
from tests.support.traffic import Traffic
from tests.support.waiting import until

pytestmark = pytest.mark.own_storage


def attempts(service, job):
    return query(service.folder, "SELECT attempt FROM jobs WHERE id = ?", job["id"])[0][0]


def test_a_job_that_exhausts_memory_fails_alone_and_at_once(service):
    with Traffic(service) as traffic:
        for action, cause in [("overreach", "Memory ran out"), ("hog", "memory limit of 800 MB")]:
            job, _ = service.trapped_job(action)
            error = service.ended(job)["error"]
            assert (error["status"], attempts(service, job)) == (413, 1)
            assert cause in error["detail"]
            assert "fewer rows" in error["detail"]
        traffic.goes_on()


def test_mapped_pages_do_not_count_against_a_job(service):
    job, trap = service.trapped_job("map_a_gigabyte")
    trap.caught()
    assert (service.ended(job)["status"], attempts(service, job)) == ("succeeded", 1)


def test_a_job_that_the_system_kills_for_memory_is_not_run_again(service):
    """The test does what Linux would: it counts a kill, and kills the process ranked first."""
    job, trap = service.trapped_job("wait")
    worker = trap.caught()
    assert int(Path(f"/proc/{worker}/oom_score_adj").read_text()) == 1000
    (service.traps / "vmstat").write_text("nr_free_pages 9\noom_kill 1\n")
    os.kill(worker, signal.SIGKILL)
    assert "lack of memory" in service.ended(job)["error"]["detail"]
    assert attempts(service, job) == 1


def test_a_fit_that_cannot_fit_in_memory_is_refused_at_once(service, large_dataset):
    request = {"dataset": large_dataset["id"], "model": "vast", "target": "y"}
    request["algorithm"] = {"name": "neural_network", "hidden_layers": [10_000] * 20}
    assert "GB can be used" in refusal(service.api.post("/v1/jobs/train", json=request))


def test_memory_does_not_grow_with_pairs_of_users(service):
    """A matrix of these users by themselves would take 80 GB, and a job here may take 800 MB."""
    random = np.random.default_rng(0)
    users = np.arange(200_000) // 2
    ratings = pd.DataFrame({"user": users, "item": random.integers(300, size=len(users))})
    model = service.api.train(
        ratings.assign(rating=1 + ratings["item"] % 5),
        target="rating",
        algorithm={"name": "collaborative_filtering", "factors": 2, "l2": 1},
        validation={"method": "none"},
    )
    assert ok(service.api.get(f"/v1/models/{model['name']}/recommendations?user=7"))["items"]


def test_the_least_used_models_leave_a_full_cache(monkeypatch):
    monkeypatch.setattr(cache, "read_content", lambda *_: bytes(MEGABYTE))
    models = cache.ModelCache(SimpleNamespace(settings=Settings(model_cache_bytes=3 * MEGABYTE)))
    loaded = []

    async def use(names):
        for name in names:
            await models.opened(SimpleNamespace(id=name), lambda each, _: loaded.append(each.id))

    asyncio.run(use("abacab"))
    assert loaded == list("abcb")


def test_a_job_that_hangs_fails_alone(service):
    with Traffic(service) as traffic:
        job, trap = service.trapped_job("hang")
        worker = psutil.Process(trap.caught())
        traffic.goes_on()
        (service.traps / f"{job['id']}.late").touch()  # For this job, a day passes.
        error = service.ended(job)["error"]
        assert (error["code"], attempts(service, job)) == ("time_limit", 1)
        assert "FITSERVE_JOB_SECONDS" in error["detail"]
        assert is_gone(worker)
        traffic.goes_on()


@contextmanager
def room_for(service, size):
    """No file may grow past this size, which any user can arrange."""

    def limit(size):
        for process in service.processes():
            with suppress(psutil.NoSuchProcess):
                process.rlimit(psutil.RLIMIT_FSIZE, (size, psutil.RLIM_INFINITY))

    limit(size)
    try:
        yield
    finally:
        limit(psutil.RLIM_INFINITY)


def test_a_full_disk_gives_507_harms_nothing_and_clears(service, large_dataset):
    api, live = service.api, Live.create(service.api)
    with Traffic(service, excused=[507]) as traffic:
        job, trap = service.trapped_job("wait")
        trap.caught()
        with room_for(service, 0):
            trap.release()
            refused = [
                api.post("/v1/datasets", content=large_table()),
                api.post("/v1/datasets", files={"file": large_table()}),
                api.post("/v1/jobs/train", json=job["request"]),
                api.get(f"/v1/datasets/{large_dataset['id']}/download?format=parquet"),
                live.post("learn", rows=offers(5)),
                api.delete(f"/v1/datasets/{large_dataset['id']}"),
            ]
            assert all("disk is full" in refusal(each, 507) for each in refused)
            served = traffic.rounds["predictions"]
            until(lambda: traffic.rounds["predictions"] > served + 10)
            ok(api.get(f"/v1/datasets/{large_dataset['id']}/rows"))
        assert service.ended(job)["status"] in ("succeeded", "failed")
        assert live.learn(offers(5))["examples_seen"] == 5
        traffic.goes_on()
    assert query(service.folder, "PRAGMA integrity_check") == [("ok",)]
    service.settles()


def test_each_delete_on_a_full_disk_borrows_the_reserve(service):
    api, reserve, full = service.api, service.folder / "reserve", service.traps / "full"
    file = ok(api.post("/v1/files", content=readers.FONT))["id"]
    dataset = api.upload("x\n1\n")["id"]
    paths = [Live.create(api).path, f"/v1/datasets/{dataset}", f"/v1/files/{file}"]
    until(reserve.exists)
    full.touch()
    for path, table in zip(paths, ["versions", "datasets", "files"], strict=True):
        with ThreadPoolExecutor(1) as pool:
            writing = service.trap(f"DELETE FROM {table}")
            deleted = pool.submit(api.delete, path)
            writing.caught()
            is_borrowed = not reserve.exists()
            writing.release()
        assert (is_borrowed, deleted.result().status_code) == (True, 204)
        assert reserve.stat().st_size == 4 * MEGABYTE
    full.unlink()


def test_a_model_with_no_room_fails_its_job_and_leaves_no_file(service, large_dataset):
    job, trap = service.trapped_job("wait", large_dataset, **LARGE_MODEL)
    worker = psutil.Process(trap.caught())
    worker.rlimit(psutil.RLIMIT_FSIZE, (2**20, psutil.RLIM_INFINITY))
    trap.release()
    try:
        assert service.ended(job)["error"]["status"] == 507
    finally:
        worker.rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY,) * 2)
    service.settles()
    assert service.api.job("train", **job["request"])["status"] == "succeeded"
