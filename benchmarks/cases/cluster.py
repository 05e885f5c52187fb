"""Training on Dask workers of one thread each: one against two, and against dask-ml.

Our time is a whole job over HTTP, in which the workers read the dataset from the store, prepare
it, fit, and score the rows. dask-ml's is its fit alone, on arrays that its workers already hold.
"""

import logging
import tempfile
import time
from contextlib import contextmanager
from functools import partial

import numpy as np
import pandas as pd

from benchmarks import servers
from benchmarks.goals import Verdict, faster
from benchmarks.harness import OURS, Case, Contender, as_returned, scaled
from benchmarks.tables import arrow, customers
from tests.support.service import Service

LONG = True
ONE_WORKER = "fitserve, one worker"
ROWS, COLUMNS, CLUSTERS = 2_000_000, 50, 16
_PASSES = 40
_WARMING_ROWS = 20_000


@contextmanager
def dask_cluster(workers):
    from distributed import LocalCluster

    where = {"host": servers.HOST, "dashboard_address": None, "silence_logs": logging.ERROR}
    with LocalCluster(n_workers=workers, threads_per_worker=1, **where) as cluster:
        yield cluster


def train(held, **request):
    return servers.job(*held, compute="cluster", validation="none", **request)["metrics"]["train"]


def ours(run, workers=2, **options):
    """`run` goes first on a few rows, which loads the kernels."""

    @contextmanager
    def start(table):
        with dask_cluster(workers) as cluster, tempfile.TemporaryDirectory() as folder:
            settings = {"dask_scheduler": cluster.scheduler_address, "job_workers": 1}
            with Service(folder, log_level="warning", **settings) as service:
                run((service.api, service.api.upload(arrow(table[:_WARMING_ROWS]))))
                yield service.api, service.api.upload(arrow(table))

    return Contender(run, start=start, runs=2, **options)


def dask_ml(fit, quality):
    @contextmanager
    def start(table):
        import dask.array
        from distributed import Client, wait

        with dask_cluster(2) as cluster, Client(cluster) as client:

            def spread(values):
                """A chunk for each worker is its fastest."""
                workers, halves = client.nthreads(), np.array_split(np.ascontiguousarray(values), 2)
                parts = [
                    dask.array.from_delayed(client.scatter(half, [worker]), half.shape, half.dtype)
                    for half, worker in zip(halves, workers, strict=True)
                ]
                return dask.array.concatenate(parts).persist()

            X = table.drop(columns="y", errors="ignore").to_numpy()
            arrays = [spread(X), spread(table.y.to_numpy())] if "y" in table else [spread(X)]
            wait(arrays)
            yield arrays, X, table

    return Contender(lambda held: fit(*held[0]), quality, "dask_ml", start, runs=2)


def peer_logistic(solver):
    def fit(X, y):
        from dask_ml.linear_model import LogisticRegression

        return LogisticRegression(solver=solver, C=1e6).fit(X, y)

    def log_loss(model, held):
        _, X, table = held
        signs = 2 * table.y.to_numpy() - 1
        return np.logaddexp(0, -signs * (X @ model.coef_ + model.intercept_)).mean()

    return dask_ml(fit, log_loss)


def peer_kmeans(X):
    from dask_ml.cluster import KMeans

    return KMeans(CLUSTERS, random_state=0, init_max_iter=2, oversampling_factor=2 * CLUSTERS).fit(
        X
    )


def peer_distortion(model, held):
    from sklearn.metrics import pairwise_distances_argmin_min

    return np.square(pairwise_distances_argmin_min(held[1], model.cluster_centers_)[1]).mean()


def blobs():
    random, rows = np.random.default_rng(0), scaled(ROWS)
    centres = random.standard_normal((CLUSTERS, COLUMNS))
    X = centres[random.integers(CLUSTERS, size=rows)] + random.standard_normal((rows, COLUMNS))
    return pd.DataFrame(X / X.std(axis=0)).add_prefix("number_")


def logistic(held):
    return train(held)["log_loss"]


def kmeans(held):
    return train(held, target=None, algorithm={"name": "kmeans", "k": CLUSTERS})["distortion"]


def network(held):
    algorithm = {"name": "neural_network", "hidden_layers": [32], "max_iterations": 10}
    return train(held, algorithm=algorithm | {"tolerance": 0})["log_loss"]


def seconds_a_pass(held):
    """From two descents that differ only in their number of steps."""

    def timed(steps):
        settings = {"solver": "gradient_descent", "learning_rate": 0.01, "tolerance": 0, "l2": 1}
        start = time.perf_counter()
        train(held, algorithm={"name": "logistic_regression", "max_iterations": steps, **settings})
        return time.perf_counter() - start

    return (timed(1 + _PASSES) - timed(1)) / _PASSES


def two_are_faster(found, quality):
    ratio = found[ONE_WORKER].seconds / found[OURS].seconds
    return Verdict(f"two workers 1.7x one: {ratio:.2f}x", ratio >= 1.7)


def on_one_and_two(run, **options):
    return {OURS: ours(run, **options), ONE_WORKER: ours(run, workers=1, **options)}


def pass_case(name, rows):
    contenders = on_one_and_two(seconds_a_pass, seconds=float, shows_memory=False)
    make_data = partial(customers, rows, COLUMNS)
    return Case(f"{name}, {rows:,} x {COLUMNS}", make_data, "", contenders, ())


CASES = [
    Case(
        f"logistic regression, {ROWS:,} x {COLUMNS}",
        partial(customers, ROWS, COLUMNS),
        "log loss",
        on_one_and_two(logistic, quality=as_returned)
        | {f"dask-ml {solver}": peer_logistic(solver) for solver in ("lbfgs", "newton")},
        (two_are_faster, faster(2)),
    ),
    Case(
        f"k-means, k = {CLUSTERS}, {ROWS:,} x {COLUMNS}",
        blobs,
        "distortion",
        on_one_and_two(kmeans, quality=as_returned)
        | {"dask-ml": dask_ml(peer_kmeans, peer_distortion)},
        (two_are_faster, faster(2)),
    ),
    Case(
        f"network, 10 steps of L-BFGS, {ROWS // 2:,} x {COLUMNS}",
        partial(customers, ROWS // 2, COLUMNS),
        "log loss",
        on_one_and_two(network, quality=as_returned),
        (two_are_faster,),
    ),
    pass_case("one gradient pass", ROWS),
    pass_case("one round with little to do", 5000),
]
