import pytest
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from tests.support.real_tables import both_scores, real_table, train_on_all


@pytest.mark.parametrize(
    ("name", "folds"), [("titanic", 2), ("mpg", 5), ("red wine", 1), ("digits", 1)]
)
def test_held_out_quality_matches_scikit_learn(api, shared, name, folds):
    peers = RandomForestClassifier(random_state=0), RandomForestRegressor(random_state=0)
    ours, theirs = both_scores(api, real_table(shared, name), "random_forest", *peers, folds)
    assert ours > theirs - 0.015


def test_importances_match_scikit_learn(api, shared):
    table = real_table(shared, "diabetes")
    settings = {"task": "regression", "trees": 200, "feature_share": 0.3, "max_depth": 5}
    summary = train_on_all(api, table, "random_forest", **settings)["summary"]
    peer = RandomForestRegressor(200, max_features=0.3, max_depth=5, random_state=0)
    peer.fit(table.drop(columns="y"), table.y)
    wanted = dict(zip(peer.feature_names_in_, peer.feature_importances_, strict=True))
    assert summary["importances"] == pytest.approx(wanted, abs=0.04)
    assert summary["trees"] == 200
    assert summary["mean_leaves"] <= 32
