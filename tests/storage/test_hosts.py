"""Two API replicas that only serve, and a job worker. They share PostgreSQL and S3, and no file."""

import itertools
import select
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from types import SimpleNamespace

import httpx
import psutil
import pytest

from app.settings import Settings
from app.storage.store import Store
from tests.support.live import Live, Stream, offers
from tests.support.servers import PASSWORD, Postgres, kill
from tests.support.service import Api, Service, fresh_name, ok, refusal
from tests.support.tables import ENDLESS, houses
from tests.support.waiting import until

ROWS = [{"area": 900, "age": 5, "district": "harbour", "sold": "no"}]


@pytest.fixture(scope="module")
def cluster(s3, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hosts")
    with ExitStack() as stack:
        # Its own, since it is stopped.
        postgres = stack.enter_context(Postgres())
        settings = postgres.settings() | s3.settings()
        log = stack.enter_context((folder / "log").open("a"))
        replicas = [Service(folder / name, job_workers=0, log=log, **settings) for name in "ab"]
        with ThreadPoolExecutor() as pool:
            list(pool.map(stack.enter_context, replicas))
        yield SimpleNamespace(postgres=postgres, settings=settings, replicas=replicas, log=log)
    assert PASSWORD not in (folder / "log").read_text()


@pytest.fixture(scope="module")
def worker(cluster, tmp_path_factory):
    """It starts once a job has been seen to wait for it."""
    first, second = (each.api for each in cluster.replicas)
    request = {"dataset": first.upload(houses(), name="houses")["id"], "target": "price"}
    job = ok(second.post("/v1/jobs/train?wait=1", json=request | {"model": "early"}))
    assert job["status"] == "queued"
    assert ok(first.get("/health/ready"))
    assert 'fitserve_ready{part="job_runner"} 0' in first.get("/metrics").text
    folder = tmp_path_factory.mktemp("worker")
    process = subprocess.Popen(
        [sys.executable, "-m", "app.cli.main", "worker", "--data-dir", folder],
        env=Service(folder, **cluster.settings).environment,
        stderr=cluster.log,
        start_new_session=True,
    )
    try:
        assert ok(first.get(f"/v1/jobs/{job['id']}?wait=300"))["status"] == "succeeded"
        yield process
    finally:
        kill(process)


def test_any_replica_serves_a_new_version_or_alias_at_once(cluster, worker):
    first, second = (each.api for each in cluster.replicas)
    until(lambda: 'fitserve_ready{part="job_runner"} 1' in second.get("/metrics").text)
    assert ok(second.get("/v1/datasets/houses/rows")) == ok(first.get("/v1/datasets/houses/rows"))
    name = fresh_name()
    for number in (1, 2):
        first.result("train", dataset="houses", model=name, target="price")
        assert second.predict(name, ROWS) == first.predict(f"{name}@{number}", ROWS)
    for number in (1, 2) * 10:
        ok(first.put(f"/v1/models/{name}/aliases/production", json={"version": number}))
        assert second.predict(name, ROWS)["version"] == number
    for absent in ("\0", f"{name}@{'9' * 30}", f"{name}@²", f"{name}@\0"):
        refusal(second.get("/v1/models/" + absent.replace("\0", "%00")), 404)
    first.delete(f"/v1/models/{name}?force=true").raise_for_status()
    refusal(second.post(f"/v1/models/{name}/predict", json={"rows": ROWS}), 404)


def test_a_feed_may_go_to_either_replica(cluster):
    name = Live.create(cluster.replicas[0].api).name
    models, unbroken = [Live(each.api, name) for each in cluster.replicas], Stream()
    rows = offers(30)
    for number, row in enumerate(rows):
        here, there = models[number % 2], models[1 - number % 2]
        answer = here.learn([row], key=f"key-{number}")
        assert answer["metrics"] == unbroken.learn([row])["metrics"]
        assert there.learn([row], key=f"key-{number}") == answer
        expected = unbroken.predict(rows[:2])["probabilities"].tolist()
        assert there.predict(rows[:2])["probabilities"] == expected
    models[0].predict(rows[:1], ids=["a\0b"])
    assert [each.feedback({"a\0b": True})["learned"] for each in reversed(models)] == [1, 0]


@contextmanager
def feeding(cluster):
    """Writers send events until each is acknowledged, to the other replica if one fails."""
    model = Live.create(cluster.replicas[1].api, "naive_bayes", weights="w")
    model.learn([{"event": "first", "y": 1, "w": 0}])
    stop, acknowledged = threading.Event(), {}

    def write(writer):
        with ExitStack() as stack:
            apis = [
                stack.enter_context(Api(base_url=each.url, timeout=90)) for each in cluster.replicas
            ]
            turns = itertools.cycle(Live(api, model.name) for api in apis)
            for event in (f"{writer}-e{number}" for number in itertools.count()):
                while event not in acknowledged and not stop.wait(0.01):
                    with suppress(httpx.TransportError):
                        answer = next(turns).post("learn", event, rows=[{"event": event, "y": 1}])
                        if answer.status_code != 503:
                            acknowledged[event] = ok(answer)["examples_seen"]
                if stop.is_set():
                    break
        return event

    def more():
        wanted = len(acknowledged) + 40
        until(lambda: len(acknowledged) >= wanted)

    with ThreadPoolExecutor(4) as pool:
        writers = [pool.submit(write, writer) for writer in range(4)]
        try:
            more()
            yield more
            more()
        finally:
            stop.set()
    for event in (writer.result() for writer in writers):
        acknowledged[event] = model.learn([{"event": event, "y": 1}], key=event)["examples_seen"]
    assert sorted(acknowledged.values()) == list(range(2, len(acknowledged) + 2))
    # Each event has a category of its own, so naive Bayes keeps a count for each.
    for replica in cluster.replicas:
        features = Live(replica.api, model.name).get()["summary"]["features"]
        counts = {
            name.removeprefix("event="): each["count"]["1"] for name, each in features.items()
        }
        assert counts == {"first": 0} | dict.fromkeys(acknowledged, 1)


def test_killing_a_replica_mid_feed_loses_nothing(cluster):
    with feeding(cluster) as more:
        cluster.replicas[0].kill()
        more()
        cluster.replicas[0].start()


def test_a_restart_of_postgresql_gives_503_and_then_all_goes_on(cluster, worker):
    first, second = (each.api for each in cluster.replicas)
    before = first.predict("early", ROWS)
    request = {"dataset": "houses", "model": "m", "target": "price", "algorithm": ENDLESS}
    job = f"/v1/jobs/{ok(first.post('/v1/jobs/train', json=request))['id']}"
    until(lambda: ok(first.get(job))["cost"] is not None)
    with feeding(cluster):
        cluster.postgres.stop()
        try:
            for api in (first, second):
                answers = [api.get(path) for path in ("/health/ready", "/v1/models", job)]
                answers.append(api.post("/v1/models/early/predict", json={"rows": ROWS}))
                assert all("database" in refusal(answer, 503) for answer in answers)
                assert ok(api.get("/health/live"))
        finally:
            cluster.postgres.start()
    assert first.predict("early", ROWS) == second.predict("early", ROWS) == before
    cost = ok(second.get(job))["cost"]
    until(lambda: ok(second.get(job))["cost"] not in (cost, None))
    assert ok(second.post(f"{job}/cancel"))["status"] == "cancelled"
    second.result("train", dataset="houses", model=fresh_name(), target="price")


def test_a_database_that_hangs_stalls_a_replica_only_once(cluster):
    model = Live.create(cluster.replicas[0].api)
    server = psutil.Process(cluster.postgres.process.pid)
    server.suspend()
    processes = [server, *server.children()]
    try:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.suspend()
        # At three seconds each, these would take ten minutes.
        deadline = time.monotonic() + 60
        for _ in range(200):
            refusal(model.post("predict", rows=offers(1)), 503)
            assert time.monotonic() < deadline
    finally:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.resume()
    for replica in cluster.replicas:
        until(lambda api=replica.api: api.get("/health/ready").is_success)
    assert model.learn(offers(1))["examples_seen"] == 1


def test_a_notification_reaches_another_host_after_a_lost_connection_too(postgres, tmp_path):
    settings = postgres.settings() | {"storage_url": tmp_path.as_uri()}
    database = settings["database_url"].rpartition("/")[2]
    with (
        closing(Store(Settings(data_dir=tmp_path / "a", **settings))) as sender,
        closing(Store(Settings(data_dir=tmp_path / "b", **settings))) as receiver,
        closing(receiver.job_changes.listen()) as listener,
    ):
        for _ in range(2):
            until(lambda: sender.job_changes.send() or select.select([listener], [], [], 0.1)[0])
            postgres.execute(
                "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity "
                f"WHERE datname = '{database}'"
            )
            while select.select([listener], [], [], 0.2)[0]:
                listener.drain()


def test_a_worker_that_is_stopped_gives_its_job_back(cluster, worker):
    api = cluster.replicas[0].api
    request = {"dataset": "houses", "model": "m", "target": "price", "algorithm": ENDLESS}
    job = f"/v1/jobs/{ok(api.post('/v1/jobs/train', json=request))['id']}"
    until(lambda: ok(api.get(job))["status"] == "running")
    worker.send_signal(signal.SIGTERM)
    assert worker.wait(60) == 0
    assert ok(api.get(job))["status"] == "queued"
