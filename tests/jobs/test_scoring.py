import numpy as np
import pytest
from sklearn import metrics

from tests.support.service import fresh_name, ok, refusal
from tests.support.tables import houses


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("target", ["sold", "district"])
def test_class_metrics_agree_with_scikit_learn(api, target, weighted):
    model = api.train(houses(), target=target)
    fresh = houses(300, seed=1).assign(worth=np.arange(300) % 4 + 1)
    request = {"model": model["name"], "dataset": api.upload(fresh)["id"]}
    found = api.result("evaluate", **request, weights="worth" if weighted else None)["metrics"]

    answer = api.predict(model, fresh)
    y, predicted, probabilities = fresh[target], answer["predictions"], answer["probabilities"]
    weights = {"sample_weight": fresh.worth if weighted else None}
    binary = target == "sold"
    average = {"pos_label": "yes", "average": "binary"} if binary else {"average": "macro"}
    three = metrics.precision_recall_fscore_support(y, predicted, **average, **weights)[:3]
    scores = np.array(probabilities)[:, 1] if binary else probabilities
    expected = dict(zip(("precision", "recall", "f1"), three, strict=True)) | {
        "accuracy": metrics.accuracy_score(y, predicted, **weights),
        "roc_auc": metrics.roc_auc_score(y, scores, multi_class="ovr", **weights),
        "log_loss": metrics.log_loss(y, probabilities, **weights),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    assert found["confusion_matrix"] == metrics.confusion_matrix(y, predicted, **weights).tolist()
    commonest = [houses()[target].mode()[0]] * len(y)
    baseline = metrics.accuracy_score(y, commonest, **weights)
    assert found["baseline"]["accuracy"] == pytest.approx(baseline)


def test_regression_metrics_and_importances(api):
    model, fresh = api.train(houses(), target="price"), houses(seed=1)
    result = api.result("evaluate", model=model["name"], dataset=api.upload(fresh)["id"])
    found, predicted = result["metrics"], api.predict(model, fresh)["predictions"]
    assert found["rmse"] == pytest.approx(metrics.root_mean_squared_error(fresh.price, predicted))
    assert found["mae"] == pytest.approx(metrics.mean_absolute_error(fresh.price, predicted))
    assert found["r2"] == pytest.approx(metrics.r2_score(fresh.price, predicted))
    assert found["baseline"]["mae"] == pytest.approx(
        (fresh.price - houses().price.mean()).abs().mean()
    )
    assert [item["feature"] for item in result["importances"][:2]] == ["area", "district"]


def test_a_class_that_training_never_saw_counts_as_wrong(api):
    model, fresh = api.train(houses(), target="district"), houses(100, seed=1)
    right = np.array(api.predict(model, fresh)["predictions"]) == fresh.district
    fresh.loc[:19, "district"] = "airport"
    result = api.result("evaluate", model=model["name"], dataset=api.upload(fresh)["id"])
    assert result["metrics"]["accuracy"] == pytest.approx(right[20:].sum() / 100)
    assert "airport" in result["notes"][0]


def test_batch_prediction_keeps_columns_and_order(api):
    model = api.train(houses(), target="sold")
    fresh = houses(40, seed=2).drop(columns="sold").iloc[:, ::-1]
    fresh.insert(0, "reference", [f"00{number}" for number in range(40)])
    fresh.loc[3, "district"] = "airport"
    request = {"model": model["name"], "dataset": api.upload(fresh)["id"], "output": fresh_name()}
    result = api.result("predict", **request)

    rows = ok(api.get(f"/v1/datasets/{result['dataset']}/rows"))["items"]
    answer = api.predict(model, fresh)
    assert list(rows[0]) == [*fresh.columns, "prediction", "probability_no", "probability_yes"]
    assert [{name: row[name] for name in fresh} for row in rows] == fresh.to_dict("records")
    assert [row["prediction"] for row in rows] == answer["predictions"]
    yes = [row["probability_yes"] for row in rows]
    assert yes == pytest.approx([pair[1] for pair in answer["probabilities"]])


@pytest.mark.parametrize(("kind", "more"), [("evaluate", {}), ("predict", {"output": "out"})])
def test_a_dataset_without_a_feature_is_refused_at_once(api, kind, more):
    model, lacking = api.train(houses(), target="price"), api.upload(houses().drop(columns="area"))
    request = {"model": model["name"], "dataset": lacking["id"], **more}
    assert '"area"' in refusal(api.post(f"/v1/jobs/{kind}", json=request))


def test_a_live_version_is_scored_as_it_stands(api):
    name, fresh = api.train(houses(), target="sold")["name"], houses(80, seed=4)
    ok(api.post(f"/v1/models/{name}/learn", content=houses(100, seed=3).to_csv(index=False)))
    request = {"model": name, "dataset": api.upload(fresh)["id"]}
    predicted = api.predict(name, fresh)["predictions"]
    result = api.result("evaluate", **request)
    assert result["version"] == 2
    assert result["metrics"]["accuracy"] == metrics.accuracy_score(fresh.sold, predicted)
    output = api.result("predict", **request, output=fresh_name())["dataset"]
    rows = ok(api.get(f"/v1/datasets/{output}/rows"))["items"]
    assert [row["prediction"] for row in rows] == predicted
    assert "not trained on a dataset" in refusal(
        api.post("/v1/jobs/diagnose", json={"model": name})
    )
