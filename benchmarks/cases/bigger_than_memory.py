"""A 6 GB CSV is uploaded and trained on under the default settings. The time is both jobs'."""

import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl
import psutil

from benchmarks import servers
from benchmarks.goals import at_most
from benchmarks.harness import OURS, Case, Contender, scaled
from tests.support.service import ok

LONG = True
FILE_BYTES = 6 * 2**30
GROUPS = 8
_BLOCK_CELLS = 2**22
_SECONDS_TO_WAIT = 3600


def write_csv(file, columns):
    """Rows around a few centres, and a target that is a noisy linear rule."""
    random, rows = np.random.default_rng(0), _BLOCK_CELLS // columns
    centres, rule = 2 * random.standard_normal((GROUPS, columns)), random.normal(0, 0.1, columns)
    while file.tell() < scaled(FILE_BYTES):
        X = centres[random.integers(GROUPS, size=rows)] + random.standard_normal((rows, columns))
        block = pl.DataFrame(X).with_columns(y=X @ rule + random.logistic(size=rows) > 0)
        file.write(block.write_csv(include_header=not file.tell(), float_precision=5).encode())


def largest_process(service):
    """Its most resident megabytes so far, mapped pages included."""
    root = psutil.Process(service.process.pid)
    processes = [root, *root.children(recursive=True)]
    statuses = [Path(f"/proc/{each.pid}/status").read_text() for each in processes]
    return max(int(status.split("VmHWM:")[1].split()[0]) for status in statuses) / 1024


def case(columns):
    @contextmanager
    def start(_):
        with tempfile.TemporaryFile() as file, servers.fitserve() as service:
            write_csv(file, columns)
            file.seek(0)
            service.api.timeout = _SECONDS_TO_WAIT
            dataset = ok(service.api.post("/v1/datasets?name=large", content=file))
            yield service, dataset, largest_process(service)

    def train(held):
        service, dataset, _ = held
        features = [each["name"] for each in dataset["columns"] if each["name"] != "y"]
        for algorithm, target in (("logistic_regression", "y"), ("kmeans", None)):
            request = {"algorithm": algorithm, "target": target, "features": features}
            job = service.api.job("train", dataset=dataset["id"], model="m", **request)
            while job["status"] == "running":
                job = ok(service.api.get(f"/v1/jobs/{job['id']}?wait=300"))
            assert job["status"] == "succeeded", job["error"]

    contender = Contender(
        train, lambda _, held: max(largest_process(held[0]), held[2]), start=start, runs=1
    )
    return Case(
        f"6 GB of {columns} columns, logistic regression and k-means",
        lambda: None,
        "MB in the largest process",
        {OURS: contender},
        (at_most(1500, "quality", "MB in each process, upload included,"),),
    )


CASES = [case(50), case(16)]
