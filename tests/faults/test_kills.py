"""`kill -9` at the worst moments, under load."""

import http.client
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import psutil
import pytest

from tests.support.faults import LARGE_MODEL, is_gone, loose_files
from tests.support.service import fresh_name, ok, refusal
from tests.support.traffic import Traffic
from tests.support.waiting import until

pytestmark = pytest.mark.own_storage


def versions(api, job):
    listed = ok(api.get(f"/v1/models/{job['request']['model']}/versions"))["items"]
    return [each["version"] for each in listed]


def begin_upload(service, name, content):
    """Sends half of the content, and returns once that is in a file."""
    connection = http.client.HTTPConnection("127.0.0.1", service.port, timeout=60)
    connection.putrequest("POST", f"/v1/datasets?name={name}")
    connection.putheader("Content-Length", str(len(content)))
    connection.endheaders(content[: len(content) // 2])
    until(lambda: service.is_receiving(len(content) // 4))
    return connection


def test_a_server_killed_during_an_upload_a_job_and_a_model_write(service, large_dataset):
    api, half_sent = service.api, fresh_name()
    with Traffic(service, excused=["lost"]) as traffic:
        hung, hang = service.trapped_job("hang")
        hang.caught()
        with closing(begin_upload(service, half_sent, b"x,y\n" + b"1,2\n" * 200_000)):
            name = fresh_name()
            writing = service.trap("INSERT INTO versions", name)
            written = service.submit(large_dataset, model=name, **LARGE_MODEL)
            writing.caught()
            refusal(api.get(f"/v1/models/{name}"), 404)
            left, processes = loose_files(service.folder), service.processes()
            assert len(left) >= 2

            service.process.kill()
            until(lambda: all(map(is_gone, processes)))
        service.kill()
        service.start()

        for job in (hung, written):
            assert service.ended(job)["status"] == "succeeded"
            assert versions(api, job) == [1]
        refusal(api.get(f"/v1/datasets/{half_sent}"), 404)
        traffic.goes_on()
    service.settles()


def test_an_api_worker_killed_as_it_commits_an_upload(service):
    name = fresh_name()
    with Traffic(service, excused=["lost"]) as traffic, ThreadPoolExecutor(1) as pool:
        committing = service.trap("INSERT INTO datasets", name)
        upload = pool.submit(service.api.upload, "x,y\n1,2\n", name=name)
        worker = committing.caught()
        assert loose_files(service.folder)
        os.kill(worker, signal.SIGKILL)
        with pytest.raises(httpx.TransportError):
            upload.result()
        traffic.goes_on()
        refusal(service.api.get(f"/v1/datasets/{name}"), 404)
    service.settles()
    until(lambda: len(service.api_workers()) == 2)
    ok(service.api.get("/health/ready"))


def test_a_job_worker_killed_as_it_writes_a_model(service, large_dataset):
    name = fresh_name()
    with Traffic(service) as traffic:
        writing = service.trap("INSERT INTO versions", name)
        job = service.submit(large_dataset, model=name, **LARGE_MODEL)
        worker = writing.caught()
        assert loose_files(service.folder)
        os.kill(worker, signal.SIGKILL)
        assert service.ended(job)["status"] == "succeeded"
        assert versions(service.api, job) == [1]
        traffic.goes_on()
    service.settles()


def test_a_job_that_keeps_killing_its_worker_ends_and_idle_workers_are_replaced(service):
    job, trap = service.trapped_job("wait")
    for _ in range(3):
        worker, trap = trap.caught(), trap.again()
        os.kill(worker, signal.SIGKILL)
    assert service.ended(job)["error"]["code"] == "worker_died"

    job, trap = service.trapped_job("wait")
    idle = psutil.Process(trap.caught())
    trap.release()
    service.ended(job)
    idle.kill()
    with Traffic(service):
        ok(service.api.get("/health/ready"))


def test_a_cancelled_job_leaves_no_file(service, large_dataset):
    staged = service.trap("large file")
    job = service.submit(large_dataset, **LARGE_MODEL)
    staged.caught()
    assert loose_files(service.folder)
    assert ok(service.api.post(f"/v1/jobs/{job['id']}/cancel"))["status"] == "cancelled"
    staged.release()
    service.settles()
    refusal(service.api.get(f"/v1/models/{job['request']['model']}"), 404)


def test_sigterm_drains(service):
    api, content, name = service.api, b"x,y\n" + b"1,2\n" * 200_000, fresh_name()
    with Traffic(service, excused=["lost"]), ThreadPoolExecutor(1) as pool:
        job, hang = service.trapped_job("hang")
        hang.caught()
        processes, asking = service.processes(), service.trap("FROM jobs", job["id"])
        waiting = pool.submit(api.get, f"/v1/jobs/{job['id']}?wait=300")
        asking.caught()
        asking.release()
        with (
            closing(begin_upload(service, name, content)) as upload,
            api.stream("GET", f"/v1/jobs/{job['id']}/events") as events,
        ):
            # An init system signals every process at once.
            os.killpg(service.process.pid, signal.SIGTERM)
            until(lambda: not service.api_workers())
            upload.send(content[len(content) // 2 :])
            assert upload.getresponse().status == 201
            assert "event: end" not in list(events.iter_lines())
        assert waiting.result().status_code == 202
        assert service.process.wait(60) == 0
        until(lambda: all(map(is_gone, processes)))
        assert not loose_files(service.folder)
        assert service.unfinished().get(job["id"]) == "queued"

        service.start()
        assert service.ended(job)["status"] == "succeeded"
        assert ok(api.get(f"/v1/datasets/{name}"))["rows"] == 200_000
