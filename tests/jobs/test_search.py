import numpy as np
import pytest
from sklearn.datasets import make_blobs, make_friedman1, make_moons
from sklearn.metrics import silhouette_score

from tests.support.service import frame, fresh_name, ok, refusal
from tests.support.tables import houses


def search(api, table, **request):
    return api.result("search", dataset=api.upload(table)["id"], model=fresh_name(), **request)


def parabola(rows):
    random = np.random.default_rng(0)
    x = random.uniform(-2, 2, (rows, 1))
    return frame(x, x[:, 0] ** 2 + random.normal(0, 0.3, rows))


def test_the_course_search_finds_its_lambda_and_test_error(api, shared):
    file = shared / "course" / "ex5data1.mat"
    train, validation, test = (
        api.upload(file, variables=f"X:X{part},y:y{part}")["id"] for part in ("", "val", "test")
    )
    result = api.result(
        "search",
        dataset=train,
        model=fresh_name(),
        target="y",
        prepare={"polynomial_degree": 8, "scale": "sample"},
        validation={"method": "dataset", "dataset": validation, "test_dataset": test},
        grid={"algorithm.l2": [0, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10]},
    )
    assert result["best"] == {"algorithm.l2": 3}
    assert result["metrics"]["test"]["rmse"] ** 2 / 2 == pytest.approx(3.8599, abs=5e-5)


def test_it_chooses_on_a_fifth_tests_on_a_fifth_and_stores_the_winner(api):
    grid = {"algorithm.l2": [0, 1e6], "prepare.polynomial_degree": [1, 2]}
    result = search(api, parabola(2000), target="y", grid=grid)
    assert result["best"] == {"algorithm.l2": 0, "prepare.polynomial_degree": 2}
    assert [result["metrics"][part]["rows"] for part in ("train", "validation", "test")] == [
        2000,
        400,
        400,
    ]
    assert result["metrics"]["validation"]["rmse"] == min(
        trial["score"] for trial in result["trials"]
    )
    model = ok(api.get(f"/v1/models/{result['model']}"))
    again = api.result("train", **model["training_request"])
    assert again["metrics"]["test"] == result["metrics"]["test"]
    assert again["metrics"]["train"] == result["metrics"]["train"]


def test_random_labels_score_as_chance_on_the_test(api):
    random = np.random.default_rng(0)
    table = frame(random.normal(size=(2000, 5)), random.integers(0, 2, 2000))
    result = search(
        api, table, target="y", algorithm="knn", grid={"algorithm.k": list(range(1, 60))}
    )
    # Three standard errors of 400 coin tosses.
    assert result["metrics"]["test"]["accuracy"] == pytest.approx(0.5, abs=0.075)
    assert result["metrics"]["validation"]["accuracy"] > result["metrics"]["test"]["accuracy"]


def test_a_failing_trial_does_not_fail_the_search(api):
    algorithm = {"name": "linear_regression", "solver": "gradient_descent"}
    grid = {"algorithm.learning_rate": [0.1, 1000]}
    result = search(api, houses(), target="price", algorithm=algorithm, grid=grid)
    assert [trial["status"] for trial in result["trials"]] == ["succeeded", "failed"]
    assert "learning_rate" in result["trials"][1]["error"]


@pytest.mark.parametrize(
    ("algorithm", "searched"),
    [
        ({"name": "logistic_regression"}, {"algorithm.l2", "prepare.polynomial_degree"}),
        (
            {"name": "logistic_regression", "solver": "gradient_descent"},
            {"algorithm.learning_rate"},
        ),
        ({"name": "svm", "kernel": "gaussian"}, {"algorithm.c", "algorithm.sigma"}),
        ({"name": "knn", "weights": "distance"}, {"algorithm.k"}),
    ],
)
def test_default_grids(api, algorithm, searched):
    table = frame(*make_moons(300, noise=0.15, random_state=0))
    result = search(api, table, target="y", algorithm=algorithm)
    assert set(result["best"]) == searched
    assert result["metrics"]["test"]["accuracy"] > (0.8 if "solver" in algorithm else 0.94)


def test_random_search_draws_from_lists_and_ranges(api):
    grid = {
        "algorithm.l2": {"min": 0.01, "max": 10, "log": True},
        "algorithm.l1": {"min": 0, "max": 1},
        "prepare.polynomial_degree": {"min": 1, "max": 3},
        "prepare.scale": ["standard", "range"],
    }
    drawn = [
        each["settings"]
        for each in search(api, parabola(100), target="y", grid=grid, trials=12)["trials"]
    ]
    assert len({str(each) for each in drawn}) == 12
    assert len({each["algorithm.l1"] for each in drawn}) == 12
    assert all(0.01 <= each["algorithm.l2"] <= 10 for each in drawn)
    assert {each["prepare.polynomial_degree"] for each in drawn} == {1, 2, 3}


def test_whole_algorithms_can_be_compared(api):
    grid = {"algorithm": [{"name": "linear_regression"}, {"name": "knn"}, {"name": "svm"}]}
    result = search(api, parabola(200), target="y", grid=grid)
    assert result["algorithm"] == "knn"
    assert "does not do regression" in result["trials"][-1]["error"]


def test_folds_in_time_never_train_on_later_rows(api):
    table = frame(np.arange(200.0)[:, None] + 0.5, np.arange(200.0))
    request = {"target": "y", "algorithm": "knn", "grid": {"algorithm.k": [1]}}
    in_time = search(api, table, validation={"method": "time", "folds": 4}, **request)["metrics"]
    # The nearest earlier row is 1 to 10 steps behind in a fold, and 1 to 40 in the test.
    assert (in_time["validation"]["mae"], in_time["test"]["mae"]) == pytest.approx((5.5, 20.5))


def test_grouped_folds_keep_twins_together(api):
    random = np.random.default_rng(0)
    table = frame(random.normal(size=(60, 2)), random.normal(size=60)).assign(person=np.arange(60))
    request = {"target": "y", "algorithm": "knn", "grid": {"algorithm.k": [1, 30]}}
    grouped = {"method": "kfold", "group": "person"}
    result = search(api, table.loc[np.arange(240) % 60], validation=grouped, **request)
    assert result["best"] == {"algorithm.k": 30}


def test_kmeans_gets_an_elbow_and_silhouettes(api):
    centres = [[0, 0], [10, 0], [0, 10], [10, 10]]
    X, _ = make_blobs(600, centers=centres, random_state=0)
    result = search(api, frame(X), algorithm="kmeans", prepare={"scale": "none"})
    assert result["best"] == {"algorithm.k": 4}
    assert result["elbow"]["k"] == 4
    expected = silhouette_score(X, api.predict(result["model"], X)["predictions"])
    assert result["elbow"]["curve"][3]["silhouette"] == pytest.approx(expected)


def test_the_course_points_have_their_elbow_at_three(api, shared):
    assert search(api, shared / "course" / "ex7data2.mat", algorithm="kmeans")["elbow"]["k"] == 3


@pytest.mark.parametrize("width", [1, 2, 10])
def test_one_cloud_has_no_elbow(api, width):
    result = search(
        api, frame(np.random.default_rng(0).normal(size=(600, width))), algorithm="kmeans"
    )
    assert result["elbow"]["k"] is None
    assert any("no clear elbow" in note for note in result["notes"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"grid": {"algorithm.l22": [1]}}, 'Did you mean "l2"?'),
        ({"grid": {"algorithm.l2": [1, -1]}}, "greater than or equal to 0"),
        ({"grid": {"seed": [1]}}, "cannot be searched"),
        ({"grid": {"algorithm.name.x": [1]}}, "is not a setting"),
        (
            {"grid": {"algorithm.l2": list(range(40)), "algorithm.l1": list(range(40))}},
            "at most 1,000",
        ),
        ({"metric": "f1"}, "does not score regression"),
    ],
)
def test_a_bad_search_is_refused_at_once(api, change, message):
    request = {"dataset": api.upload(houses(30))["id"], "model": "m", "target": "price"}
    assert message in refusal(api.post("/v1/jobs/search", json=request | change))


def test_auto_beats_a_line_and_its_winner_can_be_trained_again(api):
    dataset = api.upload(frame(*make_friedman1(1200, noise=0.5, random_state=0)))
    line = api.train(dataset, target="y")
    api.train(dataset, target="y", algorithm="gradient_boosting")  # compiled before the clock runs
    request = {"dataset": dataset["id"], "model": fresh_name(), "target": "y"}
    result = api.result("train", **request, algorithm={"name": "auto", "seconds": 5})
    scores = [entry["score"] for entry in result["leaderboard"]]
    assert scores == sorted(scores)
    assert result["leaderboard"][0]["algorithm"] == result["algorithm"]
    assert result["metrics"]["test"]["rmse"] < 0.7 * line["metrics"]["test"]["rmse"]
    again = api.result("train", **ok(api.get(f"/v1/models/{result['model']}"))["training_request"])
    assert again["metrics"]["train"] == result["metrics"]["train"]
