"""A huge CSV is uploaded and trained on with the default bounds. The time is the jobs'."""

import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import psutil

from benchmarks import servers
from benchmarks.goals import at_most
from benchmarks.harness import OURS, Case, Contender, is_trial, scaled
from tests.support.service import ok

LONG = True
FILE_BYTES = 6 * 2**30
GROUPS = 8
RATINGS, USERS, ITEMS = 100_000_000, 500_000, 50_000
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


def write_ratings(file):
    """In no order. A rating is the product of two short vectors, and noise."""
    random = np.random.default_rng(0)
    tastes, traits = (random.normal(0, 0.7, (count, 4)) for count in (USERS, ITEMS))
    for done in range(0, scaled(RATINGS), _BLOCK_CELLS):
        rows = min(_BLOCK_CELLS, scaled(RATINGS) - done)
        user, item = (
            random.integers(USERS, size=rows),
            (random.random(rows) ** 2 * ITEMS).astype(int),
        )
        rating = random.normal(3 + np.vecdot(tastes[user], traits[item]), 0.5)
        block = pl.DataFrame({"user": user, "item": item, "rating": rating})
        file.write(block.write_csv(include_header=not done, float_precision=1).encode())


def largest_process(service):
    """Its most resident megabytes so far, mapped pages included."""
    root = psutil.Process(service.process.pid)
    processes = [root, *root.children(recursive=True)]
    statuses = [Path(f"/proc/{each.pid}/status").read_text() for each in processes]
    return max(int(status.split("VmHWM:")[1].split()[0]) for status in statuses) / 1024


def trained(service, dataset, **request):
    job = service.api.job("train", dataset=dataset["id"], model="m", **request)
    while job["status"] == "running":
        job = ok(service.api.get(f"/v1/jobs/{job['id']}?wait=300"))
    assert job["status"] == "succeeded", job["error"]
    return job["result"]


def classify_and_cluster(service, dataset):
    features = [each["name"] for each in dataset["columns"] if each["name"] != "y"]
    trained(service, dataset, algorithm="logistic_regression", target="y", features=features)
    trained(service, dataset, algorithm="kmeans", features=features)


def recommend(service, dataset):
    settings = {"l2": 10, "max_iterations": 4, "rank_by": "rating"}
    algorithm = {"name": "collaborative_filtering", **settings}
    tested = trained(service, dataset, algorithm=algorithm, target="rating")["metrics"]["test"]
    assert tested["rmse"] < tested["baseline"]["rmse"] or is_trial(), tested
    assert ok(service.api.get("/v1/models/m/recommendations?user=7"))["items"]


def case(name, write, work):
    @contextmanager
    def start(_):
        with tempfile.TemporaryFile() as file, servers.fitserve() as service:
            write(file)
            file.seek(0)
            service.api.timeout = _SECONDS_TO_WAIT
            dataset = ok(service.api.post("/v1/datasets?name=large", content=file))
            yield service, dataset, largest_process(service)

    contender = Contender(
        lambda held: work(*held[:2]),
        lambda _, held: max(largest_process(held[0]), held[2]),
        start=start,
        runs=1,
    )
    goal = at_most(1500, "quality", "MB in each process, upload included,")
    return Case(name, lambda: None, "MB in the largest process", {OURS: contender}, (goal,))


CASES = [
    *(
        case(
            f"6 GB of {columns} columns, logistic regression and k-means",
            partial(write_csv, columns=columns),
            classify_and_cluster,
        )
        for columns in (50, 16)
    ),
    case(f"ALS on {RATINGS:,} ratings, and a list", write_ratings, recommend),
]
