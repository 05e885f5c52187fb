import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import precision_recall_curve

from app.ml.diagnosis.ceiling import ceiling_analysis
from tests.support.service import frame, refusal
from tests.support.tables import houses


def diagnose(api, model):
    return api.result("diagnose", model=f"{model['name']}@{model['version']}")


@pytest.mark.parametrize("with_validation_set", [True, False])
@pytest.mark.parametrize(("degree", "verdict"), [(1, "high_bias"), (8, "high_variance")])
def test_the_course_dam(api, shared, degree, verdict, with_validation_set):
    file = shared / "course" / "ex5data1.mat"
    validation = {"method": "dataset", "dataset": api.upload(file, variables="X:Xval,y:yval")["id"]}
    model = api.train(
        file,
        target="y",
        algorithm={"name": "linear_regression", "l2": 0},
        prepare={"polynomial_degree": degree},
        validation=validation if with_validation_set else None,
    )
    assert diagnose(api, model)["verdict"] == verdict


def curved(X, noise):
    return X[:, 0] ** 2 + X[:, 1] + 0.5 * noise


def ringed(X, noise):
    return (X[:, 0] ** 2 + X[:, 1] ** 2 + 0.2 * noise > 1.4).astype(int)


def straight(X, noise):
    return X[:, 0] - X[:, 1] + noise


def halved(X, noise):
    return (straight(X, noise) > 0).astype(int)


UNPENALISED = {"name": "linear_regression", "l2": 0}
# The verdict, the rule behind the target, rows, columns, and what is asked for.
FAULTS = {
    "a line for a curve": ("high_bias", curved, 300, 3, {}),
    "a line for a ring": ("high_bias", ringed, 400, 2, {}),
    "too much l2": ("high_bias", straight, 300, 3, {"algorithm": UNPENALISED | {"l2": 3000}}),
    "a stump": (
        "high_bias",
        straight,
        500,
        3,
        {"algorithm": {"name": "decision_tree", "max_depth": 1}},
    ),
    "too many features": ("high_variance", straight, 70, 40, {"algorithm": UNPENALISED}),
    "too high a degree": (
        "high_variance",
        straight,
        80,
        2,
        {"algorithm": UNPENALISED, "prepare": {"polynomial_degree": 7}},
    ),
    "one neighbour": ("high_variance", halved, 400, 3, {"algorithm": {"name": "knn", "k": 1}}),
    "a noisy line": ("good_fit", straight, 500, 3, {}),
    "a noisy boundary": ("good_fit", halved, 1200, 3, {}),
    "nothing but noise": ("good_fit", lambda X, noise: noise, 500, 3, {}),
}


def table_by(rule, rows, width, seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, width))
    return frame(X, rule(X, random.normal(size=rows)))


def fresh_error(api, name, fresh):
    metrics = api.result("evaluate", model=name, dataset=fresh["id"], importance=False)["metrics"]
    return metrics["rmse"] if "rmse" in metrics else 1 - metrics["accuracy"]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_known_fault_is_named_and_the_first_advice_helps_on_fresh_rows(api, fault):
    verdict, rule, rows, width, request = FAULTS[fault]
    model = api.train(table_by(rule, rows, width, seed=0), target="y", **request)
    result = diagnose(api, model)
    assert result["verdict"] == verdict
    gains = [each["gain"] for each in result["advice"]]
    assert gains == sorted(gains, reverse=True)
    assert bool(gains) == (verdict != "good_fit")
    if gains:
        fresh = api.upload(table_by(rule, 2000, width, seed=99))
        before = fresh_error(api, model["name"], fresh)
        api.result("train", **result["advice"][0]["request"])
        assert fresh_error(api, model["name"], fresh) < 0.9 * before
    if fault in ("too many features", "a line for a curve", "a noisy line"):
        assert result["more_data"]["would_help"] == (verdict == "high_variance")


def test_curves_have_their_shape_and_spread(api):
    result = diagnose(
        api, api.train(table_by(straight, 200, 5, seed=0), target="y", algorithm=UNPENALISED)
    )
    first, *_, last = curve = result["learning_curve"]
    assert [point["rows"] for point in curve] == [8, 20, 40, 80, 120, 160]
    assert first["train"] < last["train"] < last["validation"] < first["validation"]
    assert all(point["validation_spread"] > 0 for point in curve)
    assert result["validation_curve"]["setting"] == "algorithm.l2"
    training = [point["train"] for point in result["validation_curve"]["points"]]
    assert training == sorted(training)


def test_errors_are_traced_to_rows_and_slices(api):
    table = houses(600)
    hillside = table.district == "hillside"
    table.loc[hillside, "price"] += np.random.default_rng(1).normal(0, 40_000, hillside.sum())
    table.loc[123, "price"] += 300_000
    errors = diagnose(api, api.train(table, target="price"))["errors"]
    worst, weakest = errors["worst_rows"][0], errors["slices"][0]
    assert (worst["row"], worst["values"]["area"]) == (123, table.area[123])
    assert (weakest["column"], weakest["value"], weakest["rows"]) == (
        "district",
        "hillside",
        hillside.sum(),
    )


def test_the_most_confused_classes_come_first(api):
    labels = np.repeat(["cat", "lynx", "whale"], 100)
    sizes = np.repeat([0, 1, 20], 100) + np.random.default_rng(0).normal(size=300)
    errors = diagnose(api, api.train(frame(sizes[:, None], labels), target="y"))["errors"]
    pairs = {(each["actual"], each["predicted"]) for each in errors["confused_classes"]}
    assert pairs == {("cat", "lynx"), ("lynx", "cat")}


def test_skewed_classes_get_curves_a_threshold_and_a_warning(api):
    def rare(X, noise):
        return (X[:, 0] + noise > 2.4).astype(int)

    held = table_by(rare, 1500, 2, seed=1)
    validation = {"method": "dataset", "dataset": api.upload(held)["id"]}
    model = api.train(table_by(rare, 1500, 2, seed=0), target="y", validation=validation)
    result = diagnose(api, model)
    scores = np.array(api.predict(model, held)["probabilities"])[:, 1]
    precision, recall, thresholds = precision_recall_curve(held.y, scores)
    f1 = 2 * precision * recall / np.maximum(precision + recall, 1e-12)
    best, roc = result["errors"]["best_threshold"], result["errors"]["roc"]
    assert (best["f1"], best["threshold"]) == pytest.approx((f1.max(), thresholds[f1.argmax()]))
    area = np.trapezoid(roc["true_positive_rate"], roc["false_positive_rate"])
    assert area == pytest.approx(model["metrics"]["test"]["roc_auc"], abs=0.005)
    for notes in (model["notes"], result["notes"]):
        assert any("flatters" in note for note in notes)


def test_what_cannot_be_diagnosed_is_refused_with_a_way_on(api):
    dataset = api.upload(houses())
    clusters, model = api.train(dataset, algorithm="kmeans"), api.train(dataset, target="price")
    assert "`search`" in refusal(api.post("/v1/jobs/diagnose", json={"model": clusters["name"]}))
    api.delete(f"/v1/datasets/{dataset['id']}")
    assert "deleted" in refusal(api.post("/v1/jobs/diagnose", json={"model": model["name"]}))
    again = api.upload(houses())["name"]
    assert api.result("diagnose", model=model["name"], dataset=again)["verdict"] == "good_fit"


def test_ceiling_gains_are_the_steps_between_scores():
    found = ceiling_analysis(["detect", "segment", "recognise"], [0.73, 0.89, 0.9, 1.0].__getitem__)
    assert [stage["gain"] for stage in found["stages"]] == pytest.approx([0.16, 0.01, 0.1])
    assert (found["overall"], found["work_on"]) == (0.73, "detect")


def test_the_ceiling_of_a_pipeline_of_stored_models(api):
    # The first stage is wrong on 16 rows in 100, the second on 1 more and the third on 10 more.
    number = np.arange(1000) % 100
    raw = np.arange(1000) // 100 % 2
    found = raw ^ (number < 16)
    cut = found ^ (number == 16)
    table = pd.DataFrame({"raw": raw, "found": found, "cut": cut, "read": cut ^ (number >= 90)})
    dataset, columns = api.upload(table), list(table)
    stages = [
        api.train(dataset, target=columns[stage + 1], features=[columns[stage]])["name"]
        for stage in range(3)
    ]
    result = api.result("ceiling", dataset=dataset["id"], stages=stages)
    scores = [stage["score_if_perfect"] for stage in result["stages"]]
    assert [result["overall"], *scores] == pytest.approx([0.73, 0.89, 0.9, 1.0])
    assert result["work_on"] == stages[0]


def scarce(X, noise):
    return (X[:, 0] + X[:, 1] + 0.8 * noise > 3).astype(int)


def test_a_rare_class_is_advised_a_threshold_that_helps_on_fresh_rows(api):
    model = api.train(table_by(scarce, 6000, 3, seed=0), target="y")
    fresh = {"model": model["name"], "dataset": api.upload(table_by(scarce, 20_000, 3, 9))["id"]}
    before = api.result("evaluate", **fresh)["metrics"]["f1"]
    (advice,) = diagnose(api, model)["advice"]
    api.result("train", **advice["request"])
    assert advice["request"]["algorithm"]["threshold"] < 0.5
    assert api.result("evaluate", **fresh)["metrics"]["f1"] > before + 0.03


def test_class_weights_are_not_taken_for_bias(api):
    algorithm = {"name": "logistic_regression", "class_weight": "balanced"}
    result = diagnose(api, api.train(table_by(scarce, 3000, 3, 0), target="y", algorithm=algorithm))
    assert (result["verdict"], result["advice"]) == ("good_fit", [])


def test_a_descent_that_stopped_early_is_told_to_go_on(api):
    algorithm = UNPENALISED | {
        "solver": "gradient_descent",
        "learning_rate": 0.001,
        "max_iterations": 50,
    }
    result = diagnose(
        api, api.train(table_by(straight, 300, 3, 0), target="y", algorithm=algorithm)
    )
    assert "stopped" in result["reason"]
    assert UNPENALISED in [each["request"]["algorithm"] for each in result["advice"]]
