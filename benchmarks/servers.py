"""Starts our service and its peers, each on loopback alone, and stops them afterwards."""

import json
import multiprocessing
import os
import shutil
import subprocess
import tempfile
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import joblib
from threadpoolctl import threadpool_limits

from benchmarks.environments import NotInstalled, environment
from tests.support.service import Service, free_port

HOST = "127.0.0.1"
_SECONDS_TO_START = 120


@contextmanager
def fitserve():
    with tempfile.TemporaryDirectory() as folder, Service(folder, log_level="warning") as service:
        yield service


def job(api, dataset, kind="train", target="y", **request):
    return api.result(kind, dataset=dataset["id"], model="m", target=target, **request)


@contextmanager
def uploaded(content):
    with fitserve() as service:
        yield service.api, service.api.upload(content)


def holding(server):
    """A contender's `start` that gives it both the server and the data."""

    @contextmanager
    def start(content):
        with server() as started:
            yield started, content

    return start


@contextmanager
def _client(port, ready_path, stop):
    try:
        with httpx.Client(base_url=f"http://{HOST}:{port}", timeout=300) as client:
            deadline = time.monotonic() + _SECONDS_TO_START
            while not _answers(client, ready_path):
                if time.monotonic() > deadline:
                    raise RuntimeError("the peer did not start")
                time.sleep(0.1)
            yield client
    finally:
        stop()


def _answers(client, path):
    with suppress(httpx.TransportError):
        return client.get(path).is_success
    return False


@contextmanager
def _command(command, port, ready_path, folder, **variables):
    with (
        subprocess.Popen(
            command, cwd=folder, env=os.environ | variables, stdout=subprocess.DEVNULL
        ) as process,
        _client(port, ready_path, process.kill) as client,
    ):
        yield client


def fastapi(make_app):
    """One uvicorn worker, with uvloop and httptools and no access log."""
    import uvicorn

    def serve():
        app = make_app()
        # More threads would only contend with the load.
        threadpool_limits(1)
        uvicorn.run(app, host=HOST, port=port, log_level="warning")

    port = free_port()
    process = multiprocessing.get_context("fork").Process(target=serve)
    process.start()
    return _client(port, "/docs", process.kill)


@contextmanager
def mlserver(model):
    """Serves a scikit-learn model as "m". It is fastest in one process, without its extras."""
    port, folder = free_port(), Path(tempfile.mkdtemp())
    server = {"host": HOST, "http_port": port, "grpc_port": free_port(), "parallel_workers": 0}
    extras = {"debug": False, "metrics_endpoint": None, "gzip_enabled": False}
    served = {"name": "m", "implementation": "mlserver_sklearn.SKLearnModel"}
    (folder / "settings.json").write_text(json.dumps(server | extras))
    (folder / "model-settings.json").write_text(json.dumps(served))
    joblib.dump(model, folder / "model.joblib")
    command = [environment("mlserver") / "bin/mlserver", "start", folder]
    with _command(command, port, "/v2/models/m/ready", folder, OMP_NUM_THREADS="1") as client:
        yield client


@contextmanager
def h2o():
    """One node, which its flat file keeps from looking for others, and with telemetry off."""
    if not shutil.which("java"):
        raise NotInstalled("H2O needs Java.")
    jar = next(environment("h2o").glob("lib/*/site-packages/h2o/backend/bin/h2o.jar"))
    port, folder = free_port(), Path(tempfile.mkdtemp())
    (folder / "nodes").write_text(f"{HOST}:{port}\n")
    command = [
        *("java", "-Xmx4g", "-Dsys.ai.h2o.telemetry.disabled=true", "-jar", jar),
        *("-ip", HOST, "-web_ip", HOST, "-port", str(port), "-flatfile", "nodes"),
        *("-name", uuid.uuid4().hex, "-ice_root", folder, "-log_level", "WARN"),
    ]
    with _command(command, port, "/3/Cloud", folder, DO_NOT_TRACK="1") as client:
        yield client
