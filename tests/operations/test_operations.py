import json
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.service import Service, ok, refusal
from tests.support.waiting import until

SECRET = "hunter2"
PREDICT = "/v1/models/{model}/predict"


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """Two workers, with a model whose every name and value is a secret."""
    folder = tmp_path_factory.mktemp("operations")
    with (folder / "log").open("w") as log, Service(folder / "data", workers=2, log=log) as service:
        rows = [{f"{SECRET}_x": row % 9, f"{SECRET}_y": row % 9 / 2 + 0.1} for row in range(15)]
        dataset = service.api.upload(rows, name=SECRET)
        service.api.train(dataset, model=SECRET, target=f"{SECRET}_y")
        yield service


def logged(service):
    lines = (service.folder.parent / "log").read_text().split("\n")[:-1]
    return [json.loads(line) for line in lines]


def figure(api, name, **labels):
    families = text_string_to_metric_families(api.get("/metrics").text)
    return sum(
        sample.value
        for family in families
        for sample in family.samples
        if sample.name == f"fitserve_{name}" and labels.items() <= sample.labels.items()
    )


def test_requests_are_counted_over_all_workers_by_route(service):
    def sharing():
        return sum(PREDICT in file.read_text() for file in service.folder.glob("counts/*.json"))

    sent = []

    def predict_until_both_have():
        with httpx.Client(base_url=service.url, verify=False) as anew:
            sent.append(ok(anew.post(f"/v1/models/{SECRET}/predict", json={"rows": [[1]]})))
        return sharing() == 2

    until(predict_until_both_have)
    api, labels = service.api, {"route": PREDICT, "status": "200"}
    until(lambda: figure(api, "requests_total", **labels) == len(sent), 5)
    assert figure(api, "request_duration_seconds_bucket", le="+Inf", **labels) == len(sent)
    assert 0 < figure(api, "request_duration_seconds_sum", **labels) < 60
    assert figure(api, "jobs", status="succeeded") == figure(api, "stored", kind="models") == 1
    assert not [line for line in logged(service) if labels.items() <= line.items()]


def test_an_answer_and_its_log_line_share_an_id(service):
    api = service.api
    own = api.get("/v1/models/absent", headers={"X-Request-ID": "order-17"})
    assert own.headers["x-request-id"] == "order-17"
    made = api.post("/v1/models/absent/predict", json={"rows": []}, headers={"X-Request-ID": "a b"})
    wanted = {"order-17": "/v1/models/{model}", made.headers["x-request-id"]: PREDICT}
    assert "a b" not in wanted
    for request_id, route in wanted.items():
        fields = {"request_id": request_id, "route": route, "status": 404}.items()
        until(lambda fields=fields: any(fields <= line.items() for line in logged(service)), 5)


@pytest.mark.own_storage
def test_nothing_of_users_reaches_logs_or_metrics(service):
    api = service.api
    api.get(f"/{SECRET}?{SECRET}=1")
    refusal(api.post(f"/v1/models/{SECRET}/predict", json={"rows": [[SECRET]]}))
    with closing(sqlite3.connect(service.folder / "fitserve.db", isolation_level=None)) as database:
        raising = f"SELECT RAISE(ABORT, '{SECRET}')"
        database.execute(f"CREATE TRIGGER broken BEFORE INSERT ON datasets BEGIN {raising}; END")
        failed = api.post(f"/v1/datasets?name={SECRET}", content=f"{SECRET}\n1\n")
        job = api.job("predict", model=SECRET, dataset=SECRET, output=SECRET)
        database.execute("DROP TRIGGER broken")
    assert failed.status_code == job["error"]["status"] == 500
    until(lambda: any(line.get("code") == "internal_error" for line in logged(service)), 5)
    in_request, in_job = [line for line in logged(service) if "errors" in line]
    assert in_request["request_id"] == failed.headers["x-request-id"]
    assert in_job["job_id"] == job["id"]
    assert in_job["errors"][0]["type"] == "IntegrityError"
    assert any("app/datasets/service.py" in frame for frame in in_job["errors"][0]["traceback"])
    assert SECRET not in str(logged(service)) + api.get("/metrics").text


def test_python_and_libraries_cannot_log_data_either():
    program = f"""
import logging, threading, warnings
from app.operations.logs import configure_logs
configure_logs("info")
warnings.warn("{SECRET}")
logging.getLogger("asyncio").error("{SECRET}")
thread = threading.Thread(target=int, args=["{SECRET}"])
thread.start(), thread.join()
raise ExceptionGroup("{SECRET}", [KeyError("{SECRET}")])
"""
    log = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    lines = [json.loads(line) for line in log.splitlines()]
    assert SECRET not in log
    assert [[error["type"] for error in line.get("errors", [])] for line in lines] == [
        [],
        [],
        ["ValueError"],
        ["ExceptionGroup", "KeyError"],
    ]


@pytest.mark.own_storage
def test_readiness_follows_the_job_runner_and_the_database(service):
    api, runner = service.api, service.process.pid
    ok(api.get("/health/ready"))
    os.kill(runner, signal.SIGSTOP)
    os.waitpid(runner, os.WUNTRACED)
    try:
        os.utime(service.folder / "runner.beat", (0, 0))
        assert "job runner" in refusal(api.get("/health/ready"), 503)
        assert figure(api, "ready", part="job_runner") == 0
        assert ok(api.get("/health/live")) == ok(api.get("/health")) == {"status": "ok"}
    finally:
        os.kill(runner, signal.SIGCONT)
    until(lambda: api.get("/health/ready").is_success, 10)
    (service.folder / "fitserve.db").unlink()
    assert "database" in refusal(api.get("/health/ready"), 503)
    assert figure(api, "ready", part="database") == 0
