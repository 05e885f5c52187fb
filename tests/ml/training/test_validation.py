import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression
from sklearn.metrics import root_mean_squared_error

from app.ml.evaluate.splits import fold_numbers, hold_out
from tests.support.service import frame
from tests.support.tables import houses

CLASSES = st.lists(st.integers(0, 5), min_size=2, max_size=200).map(lambda y: np.array(y, float))


@given(CLASSES, st.floats(0.05, 0.95), st.integers(0, 9))
def test_holdout_takes_its_share_of_each_class_and_leaves_one_row(y, share, seed):
    held = hold_out(len(y), share, y, np.random.default_rng(seed))
    for label in np.unique(y):
        assert not held[y == label].all()
        assert abs(held[y == label].sum() - share * (y == label).sum()) < 2


@given(CLASSES, st.integers(2, 7))
def test_every_fold_trains_on_every_class(y, folds):
    numbers = fold_numbers(len(y), folds, y, np.random.default_rng(0))
    for fold in range(folds):
        assert set(y[numbers != fold]) == set(y)


@pytest.mark.parametrize(
    ("rows", "method", "tested"), [(10, "none", None), (200, "kfold", 200), (1500, "holdout", 300)]
)
def test_the_default_method_suits_the_size(api, rows, method, tested):
    model = api.train(houses(rows), target="price")
    assert model["validation"]["method"] == method
    assert model["metrics"].get("test", {}).get("rows") == tested
    assert model["metrics"]["train"]["rows"] == model["examples_seen"] == rows


@pytest.mark.parametrize("newest_first", [False, True])
def test_rows_in_date_order_are_tested_on_the_latest(api, newest_first):
    table = houses(100).assign(day=pd.date_range("2024-01-01", periods=100).astype(str))
    model = api.train(table[::-1] if newest_first else table, target="price", features=["area"])
    oracle = LinearRegression().fit(table[["area"]][:80], table.price[:80])
    expected = root_mean_squared_error(table.price[80:], oracle.predict(table[["area"]][80:]))
    assert model["metrics"]["test"]["rmse"] == pytest.approx(expected)
    refitted = LinearRegression().fit(table[["area"]], table.price)
    assert model["summary"]["coefficients"]["area"] == pytest.approx(refitted.coef_[0])


def test_other_datasets_are_scored_and_never_fitted_on(api):
    dataset = api.upload(houses())
    others = {"dataset": houses(30, 1), "test_dataset": houses(40, 2).assign(price=0)}
    validation = {key: api.upload(table)["name"] for key, table in others.items()}
    model = api.train(dataset, target="price", validation={"method": "dataset", **validation})
    assert (model["metrics"]["validation"]["rows"], model["metrics"]["test"]["rows"]) == (30, 40)
    assert model["summary"] == api.train(dataset, target="price")["summary"]


def test_noise_scores_as_noise_on_test_rows(api):
    random = np.random.default_rng(0)
    table = frame(random.normal(size=(100, 50)), random.normal(size=100))
    metrics = api.train(table, target="y")["metrics"]
    assert metrics["train"]["r2"] > 0.3
    assert metrics["test"]["r2"] < 0


def test_groups_stay_on_one_side(api):
    random = np.random.default_rng(0)
    patients = frame(random.normal(size=(40, 30)), random.normal(size=40))
    measured = patients.loc[np.arange(200) % 40] + random.normal(0, 0.01, (200, 31))
    visits = api.upload(measured.assign(patient=np.arange(200) % 40))
    request = {"target": "y", "features": list(patients.columns[:-1])}
    assert api.train(visits, **request)["metrics"]["test"]["r2"] > 0.4
    grouped = api.train(visits, **request, validation={"method": "kfold", "group": "patient"})
    assert grouped["metrics"]["test"]["r2"] < 0


def test_a_class_with_one_row_is_learned_and_noted(api):
    table = houses(60)
    table.loc[7, "district"] = "airport"
    model = api.train(table, target="district")
    assert "airport" in model["classes"]
    assert model["metrics"]["test"]["rows"] == 59
    assert any("airport" in note for note in model["notes"])


def test_rows_without_a_target_are_skipped_and_noted(api):
    table = houses(60)
    table.loc[:4, "price"] = None
    model = api.train(table, target="price")
    assert model["examples_seen"] == 55
    assert any("5 rows" in note for note in model["notes"])


@pytest.mark.parametrize("target", ["price", "sold"])
def test_a_weight_counts_as_that_many_copies(api, target):
    table = houses(90)[["area", "age", target]].assign(copies=np.arange(90) % 3)
    weighted = api.train(table, target=target, weights="copies")
    copied = api.train(table.loc[table.index.repeat(table.pop("copies"))], target=target)
    assert weighted["features"] == ["area", "age"]
    expected = pytest.approx(copied["summary"]["coefficients"], rel=1e-4)
    assert weighted["summary"]["coefficients"] == expected


@pytest.mark.parametrize(
    ("labels", "stated", "positive"),
    [
        (["no", "yes"], None, "yes"),
        ([0, 1], None, 1),
        (["spam", "ham"], None, "spam"),
        (["spam", "ham"], "HAM", "ham"),
        ([0, 1], 0, 0),
    ],
)
def test_the_positive_class(api, labels, stated, positive):
    rows = [{"x": x % 7 + x / 9, "y": labels[x > 9]} for x in range(40)]
    assert api.train(rows, target="y", positive=stated)["positive"] == positive


def test_copies_of_a_row_stay_on_one_side(api):
    random = np.random.default_rng(0)
    table = frame(random.normal(size=(400, 3)), random.integers(0, 2, 400))
    model = api.train(
        table.loc[np.arange(1200) % 400], target="y", algorithm={"name": "knn", "k": 1}
    )
    assert model["metrics"]["test"]["accuracy"] < 0.65
    assert any("800 rows are copies" in note for note in model["notes"])


def test_rows_that_repeat_by_chance_are_split_as_any_others(api):
    X = np.random.default_rng(0).integers(0, 6, size=(1500, 2))
    model = api.train(frame(X, X.sum(axis=1) % 2), target="y", algorithm={"name": "knn", "k": 1})
    assert model["metrics"]["test"]["accuracy"] == 1


def test_several_series_one_after_another_are_tested_on_the_latest_dates(api):
    days = pd.date_range("2024-01-01", periods=50).astype(str)
    table = houses(150).assign(day=np.tile(days, 3))
    assert api.train(table, target="price")["validation"]["column"] == "day"
    shuffled = table.sample(frac=1, random_state=0)
    assert api.train(shuffled, target="price")["validation"]["method"] == "kfold"


def test_a_named_class_among_many_is_the_one_scored(api):
    model = api.train(houses(), target="district", positive="harbour")
    test = model["metrics"]["test"]
    harbour = test["confusion_matrix"][test["classes"].index("harbour")]
    assert model["positive"] == "harbour"
    assert test["recall"] == harbour[0] / sum(harbour)
