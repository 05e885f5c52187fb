"""Against a real scheduler, two worker processes and an S3 store."""

import select
import socket
import socketserver
import threading
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from types import SimpleNamespace

import numpy as np
import pytest
from distributed import Client

from app.cluster import choice, connection, tasks
from app.errors import Unavailable
from app.ml.run import Run
from app.ml.views import View
from app.settings import Settings
from tests.support.preparing import table_with
from tests.support.scale import (
    NUMBERS,
    STREAMED,
    asking,
    assert_alike,
    customers,
    learned,
    ratings,
)
from tests.support.servers import PASSWORD, Dask, kill
from tests.support.service import Service, free_port, fresh_name, ok, refusal

pytestmark = pytest.mark.own_storage

TABLE = customers()
ENDLESS = asking(
    "logistic_regression",
    "bought",
    request={"validation": "none", "compute": "cluster"},
    solver="gradient_descent",
    learning_rate=0.001,
    tolerance=0,
    l2=1,
)


@contextmanager
def listening_in(port):
    """Passes connections on to a port. Gives its own address, and all the bytes that pass."""
    heard = bytearray()

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)) as onward:
                ends = {self.request: onward, onward: self.request}
                for end in ends:
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                while content := (end := select.select(list(ends), [], [])[0][0]).recv(2**16):
                    heard.extend(content)
                    ends[end].sendall(content)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"tcp://127.0.0.1:{server.server_address[1]}", heard
        server.shutdown()


@pytest.fixture(scope="module")
def dask(s3):
    with Dask(workers=2, environment=s3.environment) as dask:
        yield dask


@pytest.fixture(scope="module")
def service(dask, s3, tmp_path_factory):
    with listening_in(dask.port) as (address, heard):
        folder = tmp_path_factory.mktemp("clustered")
        with Service(folder, dask_scheduler=address, job_workers=1, **s3.settings()) as service:
            service.heard, service.dataset = heard, service.api.upload(TABLE)
            yield service


def in_both_places(api, dataset, rows, **request):
    models = [api.train(dataset, compute=where, **request) for where in ("cluster", "local")]
    assert [model["compute"] for model in models] == ["cluster", "local"]
    return [learned(api, model, rows) for model in models]


def wait_until(holds):
    deadline = time.monotonic() + 90
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def under_way(service, iterations):
    request = ENDLESS | {"dataset": service.dataset["id"], "model": fresh_name()}
    request["algorithm"] = request["algorithm"] | {"max_iterations": iterations}
    path = f"/v1/jobs/{ok(service.api.post('/v1/jobs/train', json=request))['id']}"
    wait_until(lambda: ok(service.api.get(path))["cost"] is not None)
    return path


def kept_bytes(client):
    workers = client.nthreads()
    rooms = [client.submit(lambda: tasks.room().used, workers=[at], pure=False) for at in workers]
    return [round(used) for used in client.gather(rooms)]


@pytest.mark.parametrize("name", STREAMED)
def test_a_fit_on_the_cluster_is_the_local_fit(service, name):
    assert_alike(*in_both_places(service.api, service.dataset, TABLE[:20], **STREAMED[name]))


def test_alternating_least_squares_on_the_cluster_is_the_local_fit(service):
    table, algorithm = ratings(), {"name": "collaborative_filtering", "factors": 2, "l2": 3}
    request = {"target": "rating", "algorithm": algorithm | {"max_iterations": 3}}
    assert_alike(*in_both_places(service.api, service.api.upload(table), table[:20], **request))


@pytest.mark.parametrize(
    ("name", "grid"),
    [("decision_tree", {"max_depth": [1, 2, 4]}), ("logistic_regression", {"l2": [1, 1e4]})],
)
def test_the_trials_of_a_search_fan_out_whatever_the_algorithm(service, name, grid):
    request = asking(name, "bought") | {"dataset": service.dataset["id"], "model": fresh_name()}
    request["grid"] = {f"algorithm.{key}": values for key, values in grid.items()}
    service.heard.clear()
    spread = service.api.result("search", compute="cluster", **request)
    assert spread["compute"] == "cluster"
    assert b"_on_one_matrix" in service.heard
    local = service.api.result("search", compute="local", **request)
    assert_alike(
        *([each[key] for key in ("best", "trials", "metrics")] for each in (spread, local))
    )


def test_batch_predictions_fan_out(service):
    api, downloads = service.api, []
    model = api.train(service.dataset, **STREAMED["naive Bayes"])["name"]
    for where in ("cluster", "local"):
        request = {"model": model, "dataset": service.dataset["id"], "output": fresh_name()}
        result = api.result("predict", compute=where, **request)
        assert result["compute"] == where
        downloads.append(api.get(f"/v1/datasets/{result['dataset']}/download").text)
    assert "probability_3" in downloads[0].partition("\n")[0]
    assert downloads[0] == downloads[1]


def test_neither_rows_nor_secrets_travel(service):
    rows, request = 700_000, asking("linear_regression", "amount", NUMBERS)
    table = TABLE[[*NUMBERS, "amount"]].sample(rows, replace=True, random_state=0)
    table["x0"] += np.arange(rows)
    dataset = ok(service.api.post("/v1/datasets?name=long", content=table.to_parquet(index=False)))
    service.heard.clear()
    service.api.train(dataset, compute="cluster", **request)
    assert 10_000 < len(service.heard) < 2 * rows
    assert PASSWORD.encode() not in service.heard


def test_small_jobs_stay_local_and_a_network_gets_a_solver_that_spreads(service):
    assert service.api.train(service.dataset, **STREAMED["PCA"])["compute"] == "local"
    network = asking("neural_network", "bought", hidden_layers=[2], max_iterations=2)
    model = service.api.train(service.dataset, compute="cluster", validation="none", **network)
    assert (model["compute"], model["algorithm"]["solver"]) == ("cluster", "lbfgs")


@pytest.mark.parametrize(
    ("algorithm", "remedy"),
    [
        ({"name": "random_forest"}, "kmeans"),
        ({"name": "neural_network", "solver": "adam"}, "lbfgs"),
    ],
)
def test_what_cannot_be_spread_is_refused_at_once(service, algorithm, remedy):
    request = {"dataset": service.dataset["id"], "model": "m", "target": "bought"}
    request |= {"algorithm": algorithm, "compute": "cluster"}
    assert remedy in refusal(service.api.post("/v1/jobs/train", json=request))


def test_killing_a_worker_mid_fit_gives_the_same_model(service, dask):
    api, joined = service.api, dask.joined()
    undisturbed = under_way(service, 60)
    disturbed = under_way(service, 60)
    kill(dask.workers.pop())
    assert ok(api.get(disturbed))["status"] == "running"
    dask.add_worker()
    wait_until(lambda: ok(api.get(disturbed))["status"] != "running")
    jobs = [ok(api.get(path)) for path in (undisturbed, disturbed)]
    assert [job["status"] for job in jobs] == ["succeeded"] * 2
    first, second = (api.predict(job["result"]["model"], TABLE[:50]) for job in jobs)
    assert first["probabilities"] == second["probabilities"]
    wait_until(lambda: dask.joined() > joined)


@pytest.mark.parametrize("end", ["cancel", "crash"])
def test_workers_keep_their_shards_until_the_job_ends(service, dask, end):
    with Client(dask.address, set_as_default=False) as client:
        wait_until(lambda: not any(kept_bytes(client)))
        path = under_way(service, 10**6)
        assert all(kept_bytes(client))
        if end == "cancel":
            ok(service.api.post(f"{path}/cancel"))
        else:
            service.kill()
        wait_until(lambda: not any(kept_bytes(client)))


def placed(address, wanted):
    store, run = SimpleNamespace(settings=Settings(dask_scheduler=address), blobs=None), Run()
    view = View.of(table_with(x=[1, 2]))
    with choice.computing(store, wanted, view, choice.FEWEST_CLUSTER_CELLS, run) as compute:
        return compute.name, " ".join(run.notes)


def test_a_large_job_goes_to_the_cluster_by_itself(dask):
    assert placed(dask.address, "auto") == ("cluster", "")
    assert placed(dask.address, "local") == ("local", "")


@pytest.mark.parametrize("fault", ["cannot be reached", "has no workers"])
def test_a_cluster_that_cannot_work_fails_a_job_that_needs_it(monkeypatch, fault):
    monkeypatch.setattr(connection, "_CONNECT_SECONDS", 30 if "workers" in fault else 0.2)
    monkeypatch.setattr(connection, "_SECONDS_WITHOUT_WORKERS", 0)
    with ExitStack() as stack:
        address = f"tcp://127.0.0.1:{free_port()}"
        if "workers" in fault:
            idle = stack.enter_context(Dask(workers=0))
            idle.wait_until(lambda: "Scheduler at" in (idle.folder / "log").read_text())
            address = idle.address
        with pytest.raises(Unavailable, match=fault):
            placed(address, "cluster")
        name, notes = placed(address, "auto")
    assert name == "local"
    assert fault in notes


def test_losing_the_scheduler_fails_a_fit_and_does_not_hang_it(monkeypatch):
    monkeypatch.setattr(connection, "_CONNECT_SECONDS", 2)
    with Dask(workers=1) as own, closing(connection.Connection(own.address, lambda: None)) as link:
        workers = link.awaited_workers()
        task = link.submit(next(iter(workers)), time.sleep, 600)
        kill(own.process)
        with pytest.raises(Unavailable, match="scheduler was lost"):
            link.results([task], set(workers))
