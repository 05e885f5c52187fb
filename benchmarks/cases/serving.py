"""Predictions over HTTP on one worker. Under load, the time is 1 / (requests a second)."""

import json
from contextlib import contextmanager
from functools import partial

import numpy as np
import pandas as pd

from benchmarks import handwritten, servers
from benchmarks.goals import at_most, faster
from benchmarks.harness import OURS, Case, Contender
from benchmarks.load import post_repeatedly
from benchmarks.ratings import made_up
from benchmarks.tables import arrow, customers, logistic_pipeline
from tests.support.service import ok
from tests.support.tables import ENDLESS

BATCH_ROWS = 10_000
PREDICT = "/v1/models/m/predict"
FASTAPI = "FastAPI + scikit-learn"
ARROW = "fitserve, Arrow"
LISTS = "fitserve, rows as lists"
USERS = 5000
EACH_USER = f"""
wrk.method, wrk.body = "GET", nil
request = function() return wrk.format(nil, wrk.path .. math.random(0, {USERS - 1})) end
"""

# Each of these serves a table's model, and yields a client, a path, and how to word rows.


def as_rows(features):
    return {"rows": features.to_dict("records")}


@contextmanager
def ours(table, training=False):
    with servers.uploaded(table) as (api, dataset):
        servers.job(api, dataset)
        if training:
            request = {"dataset": dataset["id"], "model": "busy", "target": "number_0"}
            ok(api.post("/v1/jobs/train?wait=2", json=request | {"algorithm": ENDLESS}))
        yield api, PREDICT, as_rows


@contextmanager
def ours_in_lists(table):
    with ours(table) as (api, path, _):
        yield api, path, lambda features: {"rows": features.to_numpy().tolist()}


@contextmanager
def fastapi(table):
    with servers.fastapi(partial(handwritten.classifier, table, PREDICT)) as client:
        yield client, PREDICT, as_rows


@contextmanager
def mlserver(table):
    """Numbers alone go as one tensor to a bare model, which is much the faster way."""
    from sklearn.linear_model import LogisticRegression

    mixed = len(table.select_dtypes("category").columns) > 0
    if mixed:
        model = logistic_pipeline(table)
    else:
        model = LogisticRegression().fit(table.drop(columns="y").to_numpy(), table.y)

    def tensor(name, values):
        kind = {"datatype": "FP64"}
        if values.dtype == object:
            kind = {"datatype": "BYTES", "parameters": {"content_type": "str"}}
        return {"name": name, "shape": values.shape, "data": values.ravel().tolist(), **kind}

    def word(features):
        parts = {name: features[[name]] for name in features} if mixed else {"X": features}
        return {
            "inputs": [tensor(name, part.to_numpy()) for name, part in parts.items()],
            "parameters": {"content_type": "pd" if mixed else "np"},
            "outputs": [{"name": "predict_proba"}],
        }

    with servers.mlserver(model) as client:
        yield client, "/v2/models/m/infer", word


def under_load(start, script=""):
    """`start` yields a client, a path and a body."""

    def run(held):
        client, path, body = held
        return post_repeatedly(str(client.base_url.join(path)), body, script)

    return Contender(
        run,
        lambda load, held: load.p99_milliseconds,
        start=start,
        runs=1,
        seconds=lambda load: 1 / load.per_second,
    )


def one_row(serve):
    @contextmanager
    def start(table):
        with serve(table) as (client, path, word):
            body = word(table.drop(columns="y")[:1])
            ok(client.post(path, json=body))
            yield client, path, body

    return under_load(start)


def all_rows(serve, encode=None):
    """From a body that is ready to an answer that has arrived but is not parsed."""

    @contextmanager
    def start(table):
        with serve(table) as (client, path, word):
            features = table.drop(columns="y")
            content = encode(features) if encode else json.dumps(word(features))
            headers = {} if encode else {"Content-Type": "application/json"}
            yield partial(client.post, path, content=content, headers=headers), table.y

    def accuracy(response, held):
        answer = ok(response)
        values = answer["outputs"][0]["data"] if "outputs" in answer else answer["probabilities"]
        return np.mean(np.reshape(values, (len(held[1]), -1)).argmax(axis=1) == held[1])

    return Contender(lambda held: held[0]().raise_for_status(), accuracy, start=start)


def one_row_case(name, categories):
    servings = {OURS: ours, "MLServer": mlserver, FASTAPI: fastapi}
    return Case(
        f"one row, {name}",
        partial(customers, BATCH_ROWS, 20, categories),
        "p99 ms",
        {who: one_row(serve) for who, serve in servings.items()},
        (faster(4, "MLServer"), faster(2, FASTAPI), at_most(10, "quality", "p99 ms")),
    )


@contextmanager
def our_lists(data):
    with servers.uploaded(arrow(pd.DataFrame(data.pairs, columns=["user", "item"]))) as held:
        settings = {"user": "user", "item": "item", "factors": 40, "max_iterations": 2}
        algorithm = {"name": "collaborative_filtering", **settings}
        servers.job(*held, target=None, algorithm=algorithm, validation="none")
        path = "/v1/models/m/recommendations?count=10&user="
        ok(held[0].get(f"{path}0"))
        yield held[0], path, None


@contextmanager
def implicit_lists(data):
    with servers.fastapi(partial(handwritten.recommender, data)) as client:
        yield client, "/recommendations?count=10&user=", None


CASES = [
    one_row_case("20 numbers", 0),
    one_row_case("20 numbers and 4 categories", 4),
    # MLServer does not read Arrow, so its JSON is the peer of both.
    Case(
        f"{BATCH_ROWS:,} rows of 20 numbers",
        partial(customers, BATCH_ROWS),
        "accuracy",
        {
            OURS: all_rows(ours),
            LISTS: all_rows(ours_in_lists),
            ARROW: all_rows(ours, arrow),
            "MLServer": all_rows(mlserver),
        },
        (faster(2), faster(2, who=ARROW)),
    ),
    Case(
        "one row, while a job trains",
        partial(customers, BATCH_ROWS, 20, 4),
        "p99 ms",
        {OURS: one_row(partial(ours, training=True))},
        (at_most(50, "quality", "p99 ms"),),
    ),
    Case(
        "top 10 of 100,000 items",
        partial(made_up, 1_000_000, USERS, 100_000),
        "p99 ms",
        {
            OURS: under_load(our_lists, EACH_USER),
            "FastAPI + implicit": under_load(implicit_lists, EACH_USER),
        },
    ),
]
