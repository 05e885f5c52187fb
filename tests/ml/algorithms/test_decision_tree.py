import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, load_diabetes, load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from tests.support.real_tables import both_scores, real_table, train_on_all
from tests.support.service import frame


def tree(api, table, **settings):
    return train_on_all(api, table, "decision_tree", **settings)


def thresholds(node):
    if "yes" not in node:
        return []
    return [node["threshold"], *thresholds(node["yes"]), *thresholds(node["no"])]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"max_depth": 3}, {"max_depth": 3}),
        ({"max_leaves": 9}, {"max_leaf_nodes": 9}),
        ({"min_leaf_rows": 25, "pruning": 0}, {"min_samples_leaf": 25}),
        ({"pruning": 90.0}, {"ccp_alpha": 90.0}),
    ],
)
def test_a_regression_tree_is_scikit_learns(api, ours, theirs):
    X, y = load_diabetes(return_X_y=True, scaled=False)
    model = tree(api, frame(X, y), task="regression", **ours)
    peer = DecisionTreeRegressor(random_state=0, **theirs).fit(X, y)
    assert api.predict(model, X)["predictions"] == pytest.approx(peer.predict(X))
    summary = model["summary"]
    wanted = peer.tree_.threshold[peer.tree_.feature >= 0]
    assert sorted(thresholds(summary["tree"])) == pytest.approx(sorted(wanted), rel=1e-6)
    importances = [summary["importances"][f"x{column}"] for column in range(10)]
    assert importances == pytest.approx(peer.feature_importances_)
    assert (summary["leaves"], summary["depth"]) == (peer.get_n_leaves(), peer.get_depth())


@pytest.mark.parametrize("loader", [load_iris, load_breast_cancer])
def test_a_pruned_classification_tree_is_scikit_learns(api, loader):
    X, y = loader(return_X_y=True)
    model = tree(api, frame(X, y), pruning=0.015)
    peer = DecisionTreeClassifier(ccp_alpha=0.015, random_state=0).fit(X, y)
    np.testing.assert_allclose(
        api.predict(model, X)["probabilities"], peer.predict_proba(X), 0, 1e-12
    )


def test_missing_values_go_where_scikit_learn_sends_them(api):
    X, y = load_diabetes(return_X_y=True, scaled=False)
    X[np.random.default_rng(0).random(X.shape) < y[:, None] / 1000] = np.nan
    model = tree(api, frame(X, y), task="regression", max_depth=3)
    peer = DecisionTreeRegressor(max_depth=3, random_state=0).fit(X, y)
    assert api.predict(model, frame(X))["predictions"] == pytest.approx(peer.predict(X))


@pytest.mark.parametrize("name", ["titanic", "mpg", "red wine"])
def test_defaults_generalise_like_a_tuned_tree(api, shared, name):
    grid = {"max_leaf_nodes": [4, 8, 16, 32, 64]}
    ours, theirs = both_scores(
        api,
        real_table(shared, name),
        "decision_tree",
        GridSearchCV(DecisionTreeClassifier(random_state=0), grid),
        GridSearchCV(DecisionTreeRegressor(random_state=0), grid),
    )
    assert ours > theirs - 0.03


def test_noise_is_pruned_away(api):
    random = np.random.default_rng(0)
    model = tree(api, frame(random.normal(size=(600, 5)), random.normal(size=600)))
    (rule,) = model["summary"]["rules"]
    assert rule.startswith("always y = ")


def test_exclusive_or_is_learned_though_its_first_split_gains_nothing(api):
    table = frame([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0])
    assert api.predict(tree(api, table), table)["predictions"] == [0, 1, 1, 0]


def test_rules_speak_in_the_datas_names_and_levels(api):
    table = pd.DataFrame({"colour": list("abcd") * 30, "size": [1.5, 2.5, 4.5, None, 6.5] * 24})
    table["y"] = np.where(table.colour.isin(["a", "c"]) & ~(table["size"] < 3), "keep", "drop")
    summary = tree(api, table)["summary"]
    assert summary["rules"] == [
        "if colour is one of {b, d} then y = drop (100% of 60 rows)",
        "if colour is one of {a, c} and (size > 3.5 or missing) then y = keep (100% of 36 rows)",
        "if colour is one of {a, c} and size <= 3.5 then y = drop (100% of 24 rows)",
    ]
    root = summary["tree"]
    assert (root["rows"], root["feature"], root["prediction"]) == (120, "colour", "drop")
    assert root["no"]["condition"] == "size <= 3.5"
    assert root["no"]["no"] == {"rows": 36, "prediction": "keep", "probability": 1}


def test_being_missing_can_be_the_whole_rule(api):
    table = pd.DataFrame({"income": [1.5, 2.5, None] * 20, "y": ["paid", "paid", "late"] * 20})
    model = tree(api, table.assign(other=[0.5, 1.5] * 30))
    assert model["summary"]["rules"] == [
        "if income is not missing then y = paid (100% of 40 rows)",
        "if income is missing then y = late (100% of 20 rows)",
    ]
    rows = [{"income": 1e300, "other": None}, {"income": None, "other": 1}]
    assert api.predict(model, rows)["predictions"] == ["paid", "late"]


def test_a_huge_tree_has_a_summary_of_bounded_size(api):
    random = np.random.default_rng(0)
    table = frame(random.normal(size=(1500, 3)), random.normal(size=1500))
    summary = tree(api, table, pruning=0)["summary"]
    assert (summary["leaves"], len(summary["rules"])) == (1500, 256)
    assert any(rule.endswith("split further)") for rule in summary["rules"])


def test_rules_name_words_and_the_missing_value_of_a_large_category(api):
    cabins = [f"c{row % 80}" if row % 2 else None for row in range(800)]
    table = pd.DataFrame({"cabin": cabins, "y": ["lost", "saved"] * 400})
    assert "cabin is missing then y = lost" in " ".join(tree(api, table)["summary"]["rules"])
    notes = [f"the parcel number {row} was {'late' if row % 3 else 'quick'}" for row in range(90)]
    table = pd.DataFrame({"note": notes, "y": ["good", "bad", "bad"] * 30})
    assert tree(api, table)["summary"]["rules"] == [
        "if note:late is present then y = bad (100% of 60 rows)",
        "if note:late is absent then y = good (100% of 30 rows)",
    ]
