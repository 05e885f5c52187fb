"""How soon the service is of use, and how much memory it takes, over all of its processes."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks import servers
from benchmarks.goals import at_most
from benchmarks.harness import OURS, SHARED_DATA, Case, Contender, scaled
from benchmarks.tables import arrow, customers

MATRIX_ROWS, MATRIX_COLUMNS = 1_000_000, 20
_SECONDS_TO_SETTLE = 3


def alone(name, contender, goal, make_data=lambda: None):
    return Case(name, make_data, "", {OURS: contender}, (goal,))


def show_help(_):
    command = Path(sys.executable).with_name("fitserve")
    subprocess.run([command, "--help"], check=True, stdout=subprocess.DEVNULL)


def start_service(stack):
    stack.enter_context(servers.fitserve())


@contextmanager
def new_install(content):
    with tempfile.TemporaryDirectory() as kernels:
        os.environ["NUMBA_CACHE_DIR"] = kernels
        with servers.fitserve() as service:
            yield service.api, content


def first_job(algorithm):
    def run(held):
        api, content = held
        servers.job(api, api.upload(content), target="Survived", algorithm=algorithm)

    return alone(
        f"first upload and job with no compiled kernels, {algorithm}, Titanic",
        Contender(run, start=new_install, runs=1),
        at_most(10, "seconds", "seconds"),
        (SHARED_DATA / "tables/titanic.csv").read_bytes,
    )


def fit_memory(algorithm, target="y", **settings):
    """A small job goes first, so that code and kernels are not counted. The mapped table is."""
    request = {"target": target, "algorithm": {"name": algorithm, **settings}}

    @contextmanager
    def start(table):
        with servers.uploaded(arrow(table)) as (api, dataset):
            servers.job(api, api.upload(table[:5000]), **request)
            yield api, dataset

    megabytes = scaled(MATRIX_ROWS) * MATRIX_COLUMNS * 8 / 2**20
    return alone(
        f"a job's memory, {algorithm}, {MATRIX_ROWS:,} x {MATRIX_COLUMNS}",
        Contender(lambda held: servers.job(*held, **request), start=start, runs=1),
        at_most(round(2.5 * megabytes), "growth", "MB of growth (2.5x the matrix)"),
        lambda: customers(MATRIX_ROWS, MATRIX_COLUMNS),
    )


CASES = [
    alone(
        "`fitserve --help`",
        Contender(show_help, shows_memory=False),
        at_most(0.3, "seconds", "seconds"),
    ),
    alone(
        "start to healthy",
        Contender(start_service, start=lambda _: ExitStack(), runs=1, shows_memory=False),
        at_most(2, "seconds", "seconds"),
    ),
    alone(
        f"idle for {_SECONDS_TO_SETTLE} s before the first request",
        Contender(
            lambda _: time.sleep(_SECONDS_TO_SETTLE), start=lambda _: servers.fitserve(), runs=1
        ),
        at_most(400, "peak", "MB in all"),
    ),
    first_job("logistic_regression"),
    first_job("gradient_boosting"),
    fit_memory("logistic_regression"),
    fit_memory("gradient_boosting", max_iterations=10),
    fit_memory("kmeans", target=None, k=8, restarts=1, max_iterations=10),
]
