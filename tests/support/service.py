"""A real `fitserve serve` process on a free loopback port, and a client for it."""

import io
import os
import signal
import socket
import sqlite3
import subprocess
import sys
import time
import uuid
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import httpx
import numpy as np
import pandas as pd


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def fresh_name(prefix="t"):
    return f"{prefix}-{uuid.uuid4().hex[:10]}"


def ok(response):
    assert response.is_success, f"{response.status_code}: {response.text[:2000]}"
    return response.json()


def refusal(response, status=422):
    """The `detail` of a problem document with this status."""
    assert response.status_code == status, f"{response.status_code}: {response.text[:2000]}"
    assert response.headers["content-type"] == "application/problem+json"
    return response.json()["detail"]


def frame(X, y=None):
    """Arrays as a table with columns x0, x1, … and y."""
    table = pd.DataFrame(np.asarray(X)).add_prefix("x")
    return table if y is None else table.assign(y=y)


class Api(httpx.Client):
    def upload(self, source, **options):
        """Upload a path, bytes, text, a data frame or a list of rows; return the dataset."""
        options.setdefault("name", fresh_name("data"))
        if isinstance(source, list):
            return ok(self.post("/v1/datasets", params=options, json={"rows": source}))
        if isinstance(source, pd.DataFrame):
            source = source.to_csv(index=False)
        if isinstance(source, Path):
            source = source.read_bytes()
        content = io.BytesIO(source.encode() if isinstance(source, str) else source)
        return ok(self.post("/v1/datasets", params=options, content=content))

    def job(self, kind, **request):
        """Run a job to its end, whatever that is."""
        return ok(self.post(f"/v1/jobs/{kind}?wait=300", json=request))

    def result(self, kind, **request):
        job = self.job(kind, **request)
        assert job["status"] == "succeeded", job["error"]
        return job["result"]

    def train(self, dataset, **request):
        """Train on an uploaded dataset, or on anything `upload` takes; return the model."""
        dataset = dataset if isinstance(dataset, dict) else self.upload(dataset)
        request.setdefault("model", fresh_name("model"))
        result = self.result("train", dataset=dataset["id"], **request)
        return ok(self.get(f"/v1/models/{result['model']}@{result['version']}"))

    def predict(self, model, rows, **params):
        name = model if isinstance(model, str) else f"{model['name']}@{model['version']}"
        if isinstance(rows, pd.DataFrame):
            rows = rows.astype(object).where(rows.notna(), None).to_dict("records")
        elif isinstance(rows, np.ndarray):
            rows = rows.tolist()
        return ok(self.post(f"/v1/models/{name}/predict", params=params, json={"rows": rows}))


class Service:
    # Under `pytest --cluster`, it gives each data folder a database and a place in a bucket.
    storage_for = staticmethod(lambda folder: {})

    def __init__(self, folder, workers=1, cwd=None, environment=(), log=None, **settings):
        self.folder = Path(folder)
        storage = {} if "storage_url" in settings else dict(self.storage_for(self.folder))
        environment, settings = (
            storage.pop("environment", {}) | dict(environment),
            storage | settings,
        )
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.workers = workers
        self.cwd = cwd
        self.log = log
        self.environment = (
            os.environ
            | environment
            | {f"FITSERVE_{name.upper()}": str(value) for name, value in settings.items()}
        )
        self.api = Api(base_url=self.url, timeout=320)

    def start(self):
        command = [sys.executable, "-m", "app.cli.main", "serve", "--port", str(self.port)]
        command += ["--workers", str(self.workers), "--data-dir", str(self.folder)]
        self.process = subprocess.Popen(
            command, cwd=self.cwd, env=self.environment, stderr=self.log, start_new_session=True
        )
        deadline = time.monotonic() + 90
        while time.monotonic() < deadline and self.process.poll() is None:
            with suppress(httpx.TransportError):
                if self.api.get("/health").is_success:
                    return
            time.sleep(0.05)
        self.kill()
        raise RuntimeError("the service did not start")

    @contextmanager
    def database(self):
        """A connection of the test's own, outside any transaction."""
        if url := self.environment.get("FITSERVE_DATABASE_URL"):
            import psycopg  # which the benchmark's peers lack

            connection = psycopg.connect(url.replace("+psycopg", ""), autocommit=True)
        else:
            path = self.folder / "fitserve.db"
            connection = sqlite3.connect(path, timeout=30, isolation_level=None)
        with closing(connection):
            yield connection

    def query(self, statement):
        with self.database() as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def kill(self):
        """`kill -9` of every process of the service."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.api.close()
        self.kill()
