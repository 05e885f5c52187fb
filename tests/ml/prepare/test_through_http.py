import gzip

import numpy as np
import pandas as pd
import pytest

from tests.support.service import ok, refusal

NO_VALIDATION = {"method": "none"}


@pytest.fixture(scope="module")
def shops(api):
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "blank": None,
            "cpu": random.uniform(1, 9, 80),
            "country": "NL",
            "traffic": random.uniform(1, 9, 80),
            "size": random.choice(["small", "large"], 80),
            "open": random.choice([True, False], 80),
            "since": pd.date_range("2020-01-01", periods=80)[random.permutation(80)].astype(str),
            "remark": [
                f"a {word} shop on road {n}" for n, word in enumerate(["fine", "dull"] * 40)
            ],
        }
    )
    table["y"] = 3 * np.log(table.cpu / table.traffic) + 1
    return api.upload(table.astype(object).to_dict("records"))


@pytest.mark.parametrize("algorithm", ["linear_regression", "decision_tree", "knn"])
def test_constant_empty_missing_and_unseen_values_are_harmless(api, shops, algorithm):
    model = api.train(shops, target="y", algorithm={"name": algorithm})
    assert model["features"] == ["cpu", "traffic", "size", "open", "since", "remark"]
    assert any('"country" is left out' in note for note in model["notes"])
    nulls = dict.fromkeys(model["features"])
    rows = [nulls, nulls | {"size": "huge", "remark": "unheard words", "country": "BE"}]
    predictions = api.predict(model, rows)["predictions"]
    assert np.isfinite(predictions).all()
    assert predictions[0] == predictions[1] == api.predict(model, rows[1:])["predictions"][0]


def test_a_derived_column_can_be_the_only_feature(api, shops):
    derived = {"ratio": "cpu / traffic", "load": "log(ratio)"}
    prepare = {"derived": derived, "columns": {"ratio": {"use": False}}}
    model = api.train(shops, target="y", features=["load"], prepare=prepare)
    assert model["summary"]["coefficients"] == pytest.approx({"load": 3})
    assert api.predict(model, [{"cpu": 5, "traffic": 5}])["predictions"] == pytest.approx([1])


@pytest.mark.parametrize(
    ("prepare", "cause"),
    [
        ({"derived": {"z": "log(cpus)"}}, 'Did you mean "cpu"?'),
        ({"derived": {"z": "y * 2"}}, "the target is not one"),
        ({"derived": {"z": "size * 2"}}, "category column"),
        ({"derived": {"cpu": "traffic * 2"}}, "Rename"),
        ({"columns": {"cpus": {"scale": "none"}}}, 'Did you mean "cpu"?'),
        ({"columns": {"size": {"impute": 0}}}, "is for number"),
        ({"augment": {}}, "dense vector"),
        ({"pca": {"components": 2, "variance": 0.5}}, "not both"),
    ],
)
def test_bad_settings_are_refused_before_a_job_starts(api, shops, prepare, cause):
    request = {"dataset": shops["id"], "model": "refused", "target": "y", "prepare": prepare}
    assert cause in refusal(api.post("/v1/jobs/train", json=request))


def test_course_exercise_5_powers_of_a_vector(api, shared):
    path = shared / "course/ex5data1.mat"
    model = api.train(
        api.upload(path),
        target="y",
        algorithm={"name": "linear_regression", "l2": 3},
        prepare={"polynomial_degree": 8, "scale": "sample"},
        validation=NO_VALIDATION,
    )
    test = api.upload(path, variables="X:Xtest,y:ytest")
    rmse = api.result("evaluate", model=model["name"], dataset=test["id"])["metrics"]["rmse"]
    assert rmse**2 / 2 == pytest.approx(3.8599, abs=1e-4)


def test_course_exercise_7_z_scores_of_a_vector(api, shared):
    dataset = api.upload(shared / "course/ex7data1.mat")
    model = api.train(
        dataset, algorithm={"name": "pca", "components": 1}, prepare={"scale": "sample"}
    )
    first = ok(api.get(f"/v1/datasets/{dataset['id']}/rows?limit=1"))["items"]
    assert abs(api.predict(model, first)["predictions"][0][0]) == pytest.approx(1.481274, abs=1e-6)


def test_sms_spam_by_default(api, shared):
    lines = (shared / "tables/SMSSpamCollection").read_text("utf-8").rstrip("\n").split("\n")
    rows = [dict(zip(("label", "message"), line.split("\t", 1), strict=True)) for line in lines]
    train = [row for number, row in enumerate(rows) if number % 5 != 4]
    model = api.train(train, target="label", validation=NO_VALIDATION)
    test = api.upload(rows[4::5])
    f1 = api.result("evaluate", model=model["name"], dataset=test["id"])["metrics"]["f1"]
    assert f1 >= 0.94


def test_adult_by_default(api, shared):
    model = api.train(shared / "tables/adult.data.gz", target="column_15", validation=NO_VALIDATION)
    lines = gzip.decompress((shared / "tables/adult.test.gz").read_bytes()).splitlines()[1:]
    test = api.upload(b"\n".join(line.rstrip(b".") for line in lines))
    metrics = api.result("evaluate", model=model["name"], dataset=test["id"])["metrics"]
    assert metrics["accuracy"] >= 0.85


def test_titanic_by_default(api, shared):
    folds = {"method": "kfold", "folds": 5}
    model = api.train(shared / "tables/titanic.csv", target="Survived", validation=folds)
    assert "PassengerId" not in model["features"]
    assert model["metrics"]["test"]["accuracy"] >= 0.79


def test_copies_of_the_digits_in_a_csv_help_a_small_training_set(api, shared):
    digits = pd.read_csv(shared / "course/mnist_5k.csv.gz", header=None).add_prefix("pixel")
    digits = digits.rename(columns={"pixel784": "digit"})
    training, test = api.upload(digits[::25]), api.upload(digits[1::5])
    settings = {
        "target": "digit",
        "algorithm": {"name": "knn", "k": 1},
        "validation": NO_VALIDATION,
    }
    scores = []
    for prepare in ({}, {"augment": {"copies": 10}}):
        model = api.train(training, prepare=prepare | {"scale": "none"}, **settings)
        result = api.result("evaluate", model=model["name"], dataset=test["id"])
        scores.append(result["metrics"]["accuracy"])
    assert scores[1] > scores[0] + 0.02


def test_the_row_numbers_of_a_sorted_export_are_no_feature(api):
    table = pd.DataFrame({"size": np.arange(60) % 7, "kind": ["a"] * 30 + ["b"] * 30})
    model = api.train(api.upload(table.to_csv()), target="kind", validation=NO_VALIDATION)
    assert len(api.predict(model, [{"size": 1}])["predictions"]) == 1
    assert '"column_1" is left out' in " ".join(model["notes"])
