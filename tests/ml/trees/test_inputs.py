"""Columns of every kind, through each of the three tree algorithms."""

import numpy as np
import pandas as pd
import pytest

from tests.support.labelled import sms_messages, standard_split
from tests.support.real_tables import our_score, real_table, train_on_all

each_algorithm = pytest.mark.parametrize(
    ("name", "settings"),
    [("decision_tree", {}), ("random_forest", {"trees": 20}), ("gradient_boosting", {})],
)


def shops(rows, count, classes=2):
    """A shop decides the class of nine rows in ten."""
    random = np.random.default_rng(0)
    shop = random.integers(count, size=rows)
    y = np.where(random.random(rows) < 0.9, shop % classes, random.integers(classes, size=rows))
    return pd.DataFrame({"shop": [f"s{each}" for each in shop], "x": random.random(rows), "y": y})


@each_algorithm
@pytest.mark.parametrize(("count", "classes"), [(40, 3), (300, 2), (300, 4)])
def test_categories_are_split_natively(api, name, settings, count, classes):
    # One-row leaves would learn the wrong labels too, even if told each shop's true class.
    settings = settings | {"min_leaf_rows": 5}
    assert our_score(api, *standard_split(shops(6000, count, classes)), name, **settings) > 0.9


@each_algorithm
def test_a_large_category_of_noise_is_not_learned_by_heart(api, name, settings):
    table = shops(4000, 1000)
    table["y"] = table.x + np.random.default_rng(1).normal(0, 0.2, len(table))
    table["other"] = np.random.default_rng(2).random(len(table))
    with_shops, without = (
        our_score(api, *standard_split(each), name, **settings)
        for each in (table, table.drop(columns="shop"))
    )
    assert with_shops > without - 0.02


def test_a_hundred_thousand_categories_and_an_unseen_one(api):
    table = shops(400_000, 100_000).drop(columns="x")
    model = train_on_all(api, table, "decision_tree", max_depth=1)
    rows = pd.DataFrame({"shop": [f"s{number}" for number in range(2000)] + ["new", None]})
    predictions = np.array(api.predict(model, rows)["predictions"])
    assert np.mean(predictions[:2000] == np.arange(2000) % 2) > 0.9
    assert predictions[-2] == predictions[-1]
    assert all(" more}" in rule and len(rule) < 300 for rule in model["summary"]["rules"])


@each_algorithm
def test_text_becomes_its_most_telling_words(api, shared, name, settings):
    train, test = standard_split(sms_messages(shared).rename(columns={"label": "y"}))
    model = train_on_all(api, train, name, **settings)
    answer = api.predict(model, test, explain=True)
    assert np.mean(answer["predictions"] == test.y) > 0.96
    assert list(answer["explanations"][0]["contributions"]) == ["message"]


@each_algorithm
@pytest.mark.parametrize("table_name", ["titanic", "mpg", "iris"])
def test_contributions_add_up_to_the_score(api, shared, name, settings, table_name):
    table = real_table(shared, table_name)
    answer = api.predict(train_on_all(api, table, name, **settings), table[::7], explain=True)
    totals = np.array(
        [e["base"] + sum(e["contributions"].values()) for e in answer["explanations"]]
    )
    probabilities = np.array(answer.get("probabilities", []))
    if table_name == "mpg":
        assert totals == pytest.approx(answer["predictions"])
    elif name != "gradient_boosting":
        wanted = probabilities.max(axis=1) if table_name == "iris" else probabilities[:, 1]
        assert totals == pytest.approx(wanted)
    elif table_name == "titanic":
        assert totals == pytest.approx(np.log(probabilities[:, 1] / probabilities[:, 0]))
    else:
        assert np.corrcoef(totals, probabilities.max(axis=1))[0, 1] > 0.5


@each_algorithm
@pytest.mark.parametrize("scale", [2.0**-600, 2.0**300])
def test_numbers_of_any_size_give_the_same_fit(api, shared, name, settings, scale):
    table = real_table(shared, "mpg").drop(columns=["x0", "x6"])
    plain, scaled = (
        np.array(api.predict(train_on_all(api, each, name, **settings), each)["predictions"])
        for each in (table, table * scale)
    )
    assert scaled / scale == pytest.approx(plain)
