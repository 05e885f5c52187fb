"""A service whose processes can be caught at a chosen moment, and what a fault may leave."""

import json
import os
import sqlite3
from contextlib import closing, suppress
from functools import cache, partial
from pathlib import Path

import numpy as np
import psutil

from tests.support.service import Service, frame, fresh_name, ok
from tests.support.waiting import until

_INJECTION = Path(__file__).parents[1] / "faults" / "injection"


class Trap:
    def __init__(self, folder, words, action):
        self.again = partial(Trap, folder, words, action)
        self._path = folder / fresh_name("trap")
        self._path.write_text(json.dumps([words, action]))
        self._path.rename(self._path.with_suffix(".trap"))

    def _sprung(self):
        return list(self._path.parent.glob(f"{self._path.name}.[0-9]*"))

    def is_set(self):
        return not self._sprung()

    def caught(self):
        """Waits for a process to be caught, and gives its id."""
        until(self._sprung, 120)
        return int(self._sprung()[0].suffix[1:])

    def release(self):
        self._sprung()[0].unlink()


class Rigged(Service):
    def __init__(self, folder, **options):
        self.traps = folder / "traps"
        self.traps.mkdir(exist_ok=True)
        paths = os.pathsep.join(map(str, [_INJECTION, _INJECTION.parents[2]]))
        environment = {"PYTHONPATH": paths, "TRAPS": str(self.traps)}
        super().__init__(folder / "data", environment=environment, log_level="warning", **options)

    def trap(self, *words, action="wait"):
        return Trap(self.traps, words, action)

    def trapped_job(self, action, dataset=None, **request):
        """It is caught as it opens its dataset, which only a worker asks for by id."""
        dataset = dataset or self.api.upload(frame([[1], [2], [3], [4]], [2.1, 3.9, 6.2, 8.1]))
        trap = self.trap("datasets.blob", dataset["id"], action=action)
        return self.submit(dataset, **request), trap

    def submit(self, dataset, **request):
        request = {"dataset": dataset["name"], "model": fresh_name(), "target": "y"} | request
        return ok(self.api.post("/v1/jobs/train", json=request))

    def ended(self, job):
        """Within the minute that is promised."""
        response = self.api.get(f"/v1/jobs/{job['id']}?wait=60")
        assert response.status_code == 200, response.text
        return response.json()

    def processes(self):
        main = psutil.Process(self.process.pid)
        return [main, *main.children(recursive=True)]

    def api_workers(self):
        """Those that accept connections."""
        return [each for each in self.processes()[1:] if _listens(each)]

    def is_receiving(self, size):
        with suppress(FileNotFoundError):
            return any(each.stat().st_size > size for each in self.folder.glob("blobs/*.scratch"))
        return False

    def unfinished(self):
        return dict(query(self.folder, "SELECT id, status FROM jobs WHERE finished_at IS NULL"))

    def settles(self):
        """Every job reaches a final state, and no file stays that no row names."""
        until(lambda: not self.unfinished() and not loose_files(self.folder))


def _listens(process):
    with suppress(psutil.Error):
        return any(each.status == psutil.CONN_LISTEN for each in process.net_connections())
    return False


def query(folder, statement, *parameters):
    with closing(sqlite3.connect(folder / "fitserve.db", 60, isolation_level=None)) as connection:
        return connection.execute(statement, parameters).fetchall()


def loose_files(folder):
    with_blobs = "SELECT name FROM sqlite_master WHERE sql LIKE '%blob VARCHAR%'"
    tables = [name for (name,) in query(folder, with_blobs)]
    named = query(folder, " UNION ".join(f"SELECT blob FROM {table}" for table in tables))
    return {path.name for path in (folder / "blobs").iterdir()} - {key for (key,) in named}


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


# With `large_table`, a model of over a megabyte, which is stored as a file.
LARGE_MODEL = {"algorithm": {"name": "knn", "k": 1}, "validation": {"method": "none"}}


@cache
def large_table():
    X = np.random.default_rng(0).normal(size=(1500, 200)).round(2)
    return frame(X, X[:, 0] + X[:, 1]).to_csv(index=False).encode()
