"""What every algorithm in the registry must do, for every task that it offers."""

import re
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

from app.ml.model import load_model
from app.ml.prepare.data import prepared_data
from app.ml.registry import ALGORITHMS
from app.ml.run import Run
from app.ml.training.examples import Source
from app.ml.training.problem import Problem
from app.ml.training.recipe import Recipe
from app.storage.encoding import to_json
from app.tables.options import ReadOptions
from app.tables.read import read_table
from tests.support.executors import forgetful
from tests.support.saving import dump
from tests.support.service import fresh_name, ok, refusal

CASES = [(name, task) for name, each in ALGORITHMS.items() for task in each.params.tasks]
each_case = pytest.mark.parametrize(("name", "task"), CASES)
ITEMS = pd.DataFrame(np.random.default_rng(1).normal(size=(40, 2)), columns=["a", "b"]).assign(
    item=np.arange(40)
)


def table_for(task, rows=400):
    random = np.random.default_rng(0)
    if task == "recommendation":
        user, item = random.integers(0, rows // 20 + 1, rows), random.integers(0, 40, rows)
        taste = np.where(user % 2, ITEMS.a[item], ITEMS.b[item])
        return pd.DataFrame({"user": user, "item": item, "y": 3 + user % 3 + taste})
    group = np.arange(rows) % 3
    table = pd.DataFrame(
        {
            "far": 1000 + 400 * (group == 1) + 50 * random.uniform(-1, 1, rows),
            "near": 0.1 * (group == 2) + 0.01 * random.laplace(size=rows),
            "kind": random.choice(["a", "b"], rows),
        }
    )
    table.loc[5::50, "near"] = None
    if task == "regression":
        table["y"] = table.far / 100 + (group == 2) + random.normal(0, 0.1, rows)
    elif task == "classification":
        table["y"] = np.array(["red", "green", "blue"])[group]
    elif task == "anomaly":
        table["y"] = np.arange(rows) % 20 == 1
        table.loc[table.y, "far"] += 3000
    return table


def request_for(name, task, items="items"):
    fields = ALGORITHMS[name].params.model_fields
    optional = {"task": task, "user": "user", "item": "item", "item_features": items, "seconds": 1}
    algorithm = {"name": name} | {key: value for key, value in optional.items() if key in fields}
    return {"algorithm": algorithm} | (
        {} if task in ("clustering", "projection") else {"target": "y"}
    )


def source_of(table):
    return Source("table", read_table(table.to_csv(index=False).encode(), ReadOptions()).table)


@cache
def problem_for(name, task, rows=400):
    recipe = Recipe.model_validate(request_for(name, task))
    return Problem.pose(recipe, source_of(table_for(task, rows)), lambda _: source_of(ITEMS), Run())


def fit(problem, run=None):
    return problem.fit(problem.examples, run or Run())


def assert_same(first, second, tolerance=0.0):
    for field in ("values", "probabilities", "scores"):
        if getattr(first, field) is not None:
            expected = np.asarray(getattr(first, field), float)
            np.testing.assert_allclose(getattr(second, field), expected, tolerance, tolerance)


@each_case
def test_a_saved_model_and_a_second_fit_predict_the_same(name, task):
    problem = problem_for(name, task)
    table, model = problem.examples.table, fit(problem)
    assert_same(model.predict(table), load_model(name, dump(model)).predict(table))
    assert_same(model.predict(table), fit(problem).predict(table))


@each_case
def test_one_row_agrees_with_a_batch_and_changes_nothing(name, task):
    problem = problem_for(name, task)
    table, model = problem.examples.table, fit(problem)
    stored = to_json(model.estimator.summary(model.legend))
    batch = model.predict(table)
    singles = [model.predict(table.take(np.array([row]))) for row in range(table.rows)]
    assert_same(batch, type(batch).joined(singles), 1e-4)
    assert_same(batch, model.predict(table))
    assert to_json(model.estimator.summary(model.legend)) == stored != b"{}"


@each_case
def test_shards_stay_untouched_and_need_no_state(name, task):
    problem = problem_for(name, task, rows=4500)
    examples, model = problem.examples, fit(problem)
    data = prepared_data(examples, model.plan, model.target, keep=True, seed=0)
    data = replace(data, side_tables=problem.side_tables)
    before, estimator = data.collect(), type(model.estimator)
    assert len(data.shards) > 1

    estimator.fit(data, problem.params, Run())
    for field in ("X", "y", "weights"):
        np.testing.assert_array_equal(getattr(data.collect(), field), getattr(before, field))
    remote = estimator.fit(replace(data, executor=forgetful), problem.params, Run())
    assert_same(model.estimator.predict(before.X), remote.predict(before.X), 1e-4)


@each_case
def test_a_fit_reports_progress_and_stops_when_told(name, task):
    class Stop(BaseException):
        pass

    def listener(progress, cost):
        assert 0 <= progress <= 1
        raise Stop

    with pytest.raises(Stop):
        fit(problem_for(name, task), Run(listener=listener))


@pytest.mark.parametrize("name", ALGORITHMS)
def test_settings_are_described_and_checked(api, name):
    (entry,) = (each for each in ok(api.get("/v1/algorithms"))["items"] if each["name"] == name)
    settings = entry["settings"]["properties"]
    assert entry["description"]
    assert [key for key in settings if "description" not in settings[key]] in ([], ["name"])
    request = {"dataset": "any", "model": "m", "algorithm": {"name": name, "no_such": 1}}
    assert '"no_such"' in refusal(api.post("/v1/jobs/train", json=request))


@pytest.fixture(scope="module")
def items(api):
    return api.upload(ITEMS)["id"]


@each_case
def test_defaults_learn_and_serve_over_http(api, items, name, task):
    table = table_for(task)
    model = api.train(table, **request_for(name, task, items))
    answer = api.predict(model, table)
    tested = model["metrics"].get("test")
    assert len(answer["predictions"]) == len(table)
    if task in ("regression", "recommendation"):
        assert tested["rmse"] < 0.7 * tested["baseline"]["rmse"]
    elif task in ("classification", "anomaly"):
        assert tested["f1"] > 0.9
    else:
        assert len(np.unique(answer["predictions"], axis=0)) > 1
    if task == "classification":
        probabilities = np.array(answer["probabilities"])
        assert probabilities.sum(axis=1) == pytest.approx(1)
        assert (
            np.array(answer["classes"])[probabilities.argmax(axis=1)].tolist()
            == answer["predictions"]
        )


def widened(table):
    """Eighty more columns, each a noisy view of the others."""
    random = np.random.default_rng(0)
    numbers = table.drop(columns="y", errors="ignore").select_dtypes("number").interpolate()
    views = (numbers / numbers.std()).to_numpy() @ random.normal(size=(numbers.shape[1], 80))
    return table.join(pd.DataFrame(views + random.normal(0, 0.1, views.shape)).add_prefix("x"))


def with_target(table, value, rows=slice(None)):
    return table.assign(y=table.y.mask(table.index.isin(table.index[rows]), value))


def with_huge_column(table):
    return table.assign(huge=np.where(table.index % 3 == 2, 1e300, 1.5))


NUMERIC, LABELLED = ("regression", "recommendation"), ("classification", "anomaly")
# How each is made, the tasks that it is for (or all), and the words of which a refusal needs one.
AWKWARD = {
    "one row": (lambda table: table[:1], (), "row|class|value"),
    "three rows": (lambda table: table[:3], (), "row"),
    "one target value": (lambda t: with_target(t, t.y[0]), NUMERIC + LABELLED, '"y"'),
    "a class with one row": (lambda t: with_target(t, "grey", [0]), ("classification",), None),
    "constant column": (lambda table: table.assign(same=1), (), None),
    "empty column": (lambda table: table.assign(empty=None), (), None),
    "duplicate column": (lambda table: table.assign(twin=table.iloc[:, 0]), (), None),
    "1e300": (with_huge_column, (), "too large"),
    "1e300 unscaled": (with_huge_column, (), "too (large|far apart)"),
    "1e300 as the target": (lambda table: table.assign(y=table.y * 1e300), NUMERIC, "large"),
    "more columns than rows": (widened, (), None),
}


def assert_right(task, table, answer):
    """The pattern that `table_for` planted is found, as far as these rows can show it."""
    found, group = np.array(answer["predictions"]), np.arange(len(table)) % 3
    enough = len(table) > 3
    if task in NUMERIC:
        y, found = (each / table.y.abs().max() for each in (table.y.to_numpy(), found))
        assert np.sqrt(np.mean((found - y) ** 2)) <= (0.7 if enough else 1.1) * y.std() + 1e-3
    elif task == "classification":
        assert np.sum(answer["probabilities"], axis=1) == pytest.approx(1)
        assert np.mean(found == table.y) > (0.9 if enough else 0.3)
    elif task == "anomaly":
        assert np.mean(found == table.y) > (0.96 if enough else 0.6)
    elif task == "clustering":
        whole = table.near.notna()
        assert all(len(set(group[whole & (found == cluster)])) <= 1 for cluster in found)
    else:
        # The coordinates hold the widest column: a line through them gives it back.
        coordinates = np.column_stack([found / np.abs(found).max(), np.ones(len(table))])
        restored = coordinates @ np.linalg.lstsq(coordinates, table.far)[0]
        assert np.std(restored - table.far) < 0.2 * np.std(table.far)


@pytest.fixture(scope="module")
def awkward(api):
    @cache
    def uploaded(task, shape):
        table = AWKWARD[shape][0](table_for(task, 60))
        return table, api.upload(table)["id"]

    return uploaded


@pytest.mark.parametrize(
    ("name", "task", "shape"),
    [
        (name, task, shape)
        for name, task in CASES
        for shape, (_, tasks, _) in AWKWARD.items()
        if task in tasks or not tasks
    ],
)
def test_awkward_tables_get_a_right_answer_or_a_clear_refusal(
    api, items, awkward, name, task, shape
):
    (table, dataset), cause = awkward(task, shape), AWKWARD[shape][2]
    request = {"dataset": dataset, "model": fresh_name()} | request_for(name, task, items)
    request |= {"prepare": {"scale": "none"}} if "unscaled" in shape else {}
    response = api.post("/v1/jobs/train?wait=120", json=request)
    if problem := response.json()["error"] if response.is_success else response.json():
        assert problem["status"] == 422, problem
        assert cause, problem
        assert re.search(cause, problem["detail"]), problem
    else:
        assert_right(task, table, api.predict(request["model"], table))
