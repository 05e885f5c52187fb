"""Training over HTTP: from a file, from an uploaded dataset, by search, and by `auto`."""

import io
import json
import time
from contextlib import contextmanager
from functools import partial

import numpy as np
import pandas as pd

from benchmarks import servers
from benchmarks.goals import as_good, faster, within
from benchmarks.harness import OURS, SHARED_DATA, Case, Contender, as_returned
from benchmarks.servers import job, uploaded
from benchmarks.tables import arrow, csv, customers, logistic_pipeline
from tests.support.service import fresh_name, ok

IN_PROCESS = "fitserve in process"
PENALTIES = [0.01 * 2**power for power in range(11)]
FOLDS = 5
AUTO_SECONDS = 3
_POLL_SECONDS = 0.005


def job_case(name, rows, algorithm):
    """The same fits, validation and metrics, with and without the service around them."""

    @contextmanager
    def read(content):
        from app.ml.training.examples import Source
        from app.tables.options import ReadOptions
        from app.tables.read import read_table

        yield Source("table", read_table(content, ReadOptions()).table)

    def in_process(source):
        from app.ml.run import Run
        from app.ml.training.problem import Problem
        from app.ml.training.recipe import Recipe
        from app.ml.training.train import train

        recipe, run = Recipe(target="y", algorithm=algorithm), Run()
        problem = Problem.pose(recipe, source, {}.__getitem__, run)
        return train(problem.with_useful_features(run), run).metrics

    def accuracy(metrics, subject):
        return metrics["test"]["accuracy"]

    contenders = {
        OURS: Contender(
            lambda held: job(*held, algorithm=algorithm)["metrics"], accuracy, start=uploaded
        ),
        IN_PROCESS: Contender(in_process, accuracy, start=read),
    }
    goals = (within(1.3, IN_PROCESS, plus=0.03),)
    return Case(
        f"job, {name}, {rows:,} x 21", lambda: arrow(customers(rows)), "accuracy", contenders, goals
    )


def our_file_to_model(held):
    """With no validation, since the peers do none."""
    service, content = held
    result = job(service.api, service.api.upload(content), validation="none")
    return result["metrics"]["train"]["log_loss"]


def h2o_file_to_model(held):
    client, content = held

    def finish(path, **fields):
        key = ok(client.post(path, data=fields))["job"]["key"]["name"]
        while ok(client.get(f"/3/Jobs/{key}"))["jobs"][0]["status"] in ("CREATED", "RUNNING"):
            time.sleep(_POLL_SECONDS)

    raw, frame, model = (fresh_name() for _ in range(3))
    ok(client.post(f"/3/PostFile.bin?destination_frame={raw}", content=io.BytesIO(content)))
    setup = ok(client.post("/3/ParseSetup", data={"source_frames": f'["{raw}"]'}))
    guessed = ("parse_type", "separator", "number_columns", "check_header", "chunk_size")
    finish(
        "/3/Parse",
        source_frames=f'["{raw}"]',
        destination_frame=frame,
        column_names=json.dumps(setup["column_names"]),
        column_types=json.dumps([*setup["column_types"][:-1], "Enum"]),
        delete_on_done=True,
        **{name: setup[name] for name in guessed},
    )
    settings = {"family": "binomial", "response_column": "y", "lambda": "[0]"}
    finish("/3/ModelBuilders/glm", training_frame=frame, model_id=model, **settings)
    output = ok(client.get(f"/3/Models/{model}"))["models"][0]["output"]
    return output["training_metrics"]["logloss"]


def script(content):
    table = pd.read_csv(io.BytesIO(content), engine="pyarrow")
    return logistic_pipeline(table), table


def script_loss(result, content):
    from sklearn.metrics import log_loss

    model, table = result
    return log_loss(table.y, model.predict_proba(table.drop(columns="y")))


def file_case(rows, categories, peer, contender, times):
    ours = Contender(our_file_to_model, as_returned, start=servers.holding(servers.fitserve))
    return Case(
        f"file to model, {rows:,} x 21" + ", with categories" * bool(categories),
        lambda: csv(customers(rows, 20 - categories, categories)),
        "log loss",
        {OURS: ours, peer: contender},
        (faster(times),),
    )


def h2o(runs):
    """The best of enough `runs` to warm Java's compiler."""
    return Contender(h2o_file_to_model, as_returned, start=servers.holding(servers.h2o), runs=runs)


def standard_split(table):
    held = np.arange(len(table)) % 5 == 4
    return table[~held], table[held]


def held_out_score(test, answers):
    from sklearn.metrics import r2_score, roc_auc_score

    return roc_auc_score(test.y, answers[:, 1]) if answers.ndim > 1 else r2_score(test.y, answers)


def our_job(kind, runs=0, **request):
    """On the training rows of a split, scored on its others by the stored model."""

    @contextmanager
    def start(split):
        with uploaded(arrow(split[0].reset_index(drop=True))) as (api, dataset):
            yield api, dataset, split[1]

    def quality(result, held):
        api, _, test = held
        answer = ok(api.post("/v1/models/m/predict", content=arrow(test.reset_index(drop=True))))
        return held_out_score(test, np.array(answer.get("probabilities") or answer["predictions"]))

    return Contender(lambda held: job(*held[:2], kind, **request), quality, start=start, runs=runs)


def peer_score(model, split, classifies):
    answer = model.predict_proba if classifies else model.predict
    return held_out_score(split[1], answer(split[1].drop(columns="y")))


def search_case(algorithm, classes, peer, **settings):
    def theirs(split):
        from sklearn import linear_model

        return getattr(linear_model, peer)(**settings).fit(split[0].drop(columns="y"), split[0].y)

    validation = {"method": "kfold", "folds": FOLDS}
    grid = {"algorithm.l2": PENALTIES}
    contenders = {
        OURS: our_job("search", algorithm=algorithm, grid=grid, validation=validation),
        peer: Contender(theirs, partial(peer_score, classifies=classes), "sklearn.linear_model"),
    }
    return Case(
        f"search of 11 λ by {FOLDS} folds, {algorithm}, 200,000 x 50",
        lambda: standard_split(customers(250_000, 50, classes=classes)),
        "AUC" if classes else "R²",
        contenders,
    )


def auto_case(name, file, target, classifies, prepare=lambda table: table, **options):
    """Both get the same table as pandas reads it, and the same time."""
    task = "classification" if classifies else "regression"

    def make_data():
        table = prepare(pd.read_csv(SHARED_DATA / "tables" / file, **options))
        y = table.pop(target)
        y = pd.factorize(y, sort=True)[0] if classifies else y.astype(float)
        return standard_split(table.rename(columns=lambda name: f"x {name}").assign(y=y))

    def flaml(split):
        from flaml import AutoML

        metric = "roc_auc" if classifies else "r2"
        model = AutoML(task=task, metric=metric, time_budget=AUTO_SECONDS, seed=0, verbose=0)
        model.fit(split[0].drop(columns="y"), split[0].y)
        return model

    algorithm = {"name": "auto", "seconds": AUTO_SECONDS, "task": task}
    contenders = {
        # Our first run loads kernels, and the second is scored.
        OURS: our_job("train", runs=2, algorithm=algorithm),
        "FLAML": Contender(flaml, partial(peer_score, classifies=classifies), "flaml", runs=1),
    }
    quality = "AUC" if classifies else "R²"
    return Case(f"auto for {AUTO_SECONDS} s, {name}", make_data, quality, contenders, (as_good,))


CASES = [
    job_case("logistic", 1000, "logistic_regression"),
    job_case("logistic", 1_000_000, "logistic_regression"),
    job_case("boosting", 20_000, "gradient_boosting"),
    file_case(1000, 0, "H2O", h2o(runs=15), 4),
    file_case(1_000_000, 0, "H2O", h2o(runs=3), 4),
    file_case(
        1_000_000,
        6,
        "pandas and scikit-learn",
        Contender(script, script_loss, runs=2),
        2,
    ),
    # RidgeCV leaves one row out at a time, which is far faster than its five folds.
    search_case("linear_regression", 0, "RidgeCV", alphas=PENALTIES),
    search_case(
        "logistic_regression",
        2,
        "LogisticRegressionCV",
        Cs=[1 / penalty for penalty in PENALTIES],
        cv=FOLDS,
        l1_ratios=(0,),
        scoring="accuracy",
        use_legacy_attributes=False,
    ),
    auto_case("Titanic", "titanic.csv", "Survived", True),
    auto_case(
        "Adult", "adult.data.gz", 14, True, header=None, skipinitialspace=True, na_values="?"
    ),
    auto_case(
        "wine", "winequality-red.csv", "quality", False, pd.DataFrame.drop_duplicates, sep=";"
    ),
    auto_case("auto-mpg", "auto-mpg.data", 0, False, header=None, sep=r"\s+", na_values="?"),
    auto_case("Electricity", "elec.csv.gz", "class", True),
]
