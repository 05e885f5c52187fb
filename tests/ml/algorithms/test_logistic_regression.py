import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

from app.ml.run import Run
from tests.support.linear import AS_IS, NO_VALIDATION, as_data, fit, problem, published, theta
from tests.support.service import frame, refusal


def logistic(**settings):
    return {"name": "logistic_regression", **settings}


def standard_split(table):
    held = np.arange(len(table)) % 5 == 4
    return table[~held], table[held]


def accuracy(api, model, table, target):
    return np.mean(api.predict(model, table.drop(columns=target))["predictions"] == table[target])


@pytest.fixture(scope="module")
def exams(api, shared):
    return api.upload(shared / "course/ex2data1.txt")


@pytest.fixture(scope="module")
def adults(shared):
    def read(name, skip):
        path = shared / f"tables/adult.{name}.gz"
        table = pd.read_csv(path, header=None, skiprows=skip, skipinitialspace=True, na_values="?")
        return table.add_prefix("x").assign(x14=table[14].str.rstrip("."))

    return read("data", 0), read("test", 1)


@pytest.mark.parametrize(("weights", "check"), [([0, 0, 0], "zero"), ([-24, 0.2, 0.2], "test")])
@pytest.mark.parametrize("scale", ["none", "standard"])
def test_course_cost_and_gradient_at_given_weights(api, shared, exams, weights, check, scale):
    algorithm = logistic(initial_weights=weights, max_iterations=0)
    model = api.train(exams, target="column_3", algorithm=algorithm, prepare={"scale": scale})
    assert model["summary"]["cost"] == published(shared, f"ex2.cost_at_{check}")
    assert model["summary"]["gradient"] == published(shared, f"ex2.gradient_at_{check}")


@pytest.mark.parametrize("solver", ["auto", "newton", "bfgs", "lbfgs", "conjugate_gradient"])
def test_course_admissions(api, shared, exams, solver):
    model = api.train(exams, target="column_3", algorithm=logistic(solver=solver), **AS_IS)
    assert theta(model) == published(shared, "ex2.theta")
    assert model["summary"]["cost"] == published(shared, "ex2.cost")
    assert model["metrics"]["train"]["accuracy"] == published(shared, "ex2.train_accuracy")
    assert api.predict(model, [[45, 85]])["probabilities"][0][1] == published(
        shared, "ex2.probability"
    )


def test_course_chips_with_polynomial_terms(api, shared):
    chips = api.upload(shared / "course/ex2data2.txt")
    request = AS_IS | {"target": "column_3", "prepare": {"scale": "none", "polynomial_degree": 6}}
    at_ones = logistic(initial_weights=[1] * 28, max_iterations=0, l2=10)
    summary = api.train(chips, algorithm=at_ones, **request)["summary"]
    assert summary["cost"] == published(shared, "ex2reg.cost_at_ones")
    assert summary["gradient"][:5] == published(shared, "ex2reg.gradient_at_ones")
    model = api.train(chips, algorithm=logistic(l2=1), **request)
    assert model["summary"]["cost"] == published(shared, "ex2reg.cost")
    assert model["metrics"]["train"]["accuracy"] == published(shared, "ex2reg.train_accuracy")


def test_course_regularised_gradient(api, shared):
    table = frame(np.arange(1, 16).reshape(3, 5).T / 10, [1, 0, 1, 0, 1])
    algorithm = logistic(initial_weights=[-2, -1, 1, 2], max_iterations=0, l2=3)
    summary = api.train(table, target="y", algorithm=algorithm, **AS_IS)["summary"]
    assert summary["cost"] == published(shared, "ex3.logistic_cost")
    assert summary["gradient"] == published(shared, "ex3.logistic_gradient")


def test_digits_one_vs_all(api, shared):
    digits = pd.read_csv(shared / "course/mnist_5k.csv.gz", header=None).to_numpy()
    table = pd.DataFrame({"pixels": (digits[:, :-1] / 255).tolist(), "digit": digits[:, -1]})
    train, test = standard_split(table)
    algorithm = logistic(multiclass="one_vs_all", l2=1)
    model = api.train(train.to_dict("records"), target="digit", algorithm=algorithm, **AS_IS)
    found = [model["metrics"]["train"]["accuracy"], accuracy(api, model, test, "digit")]
    assert found == published(shared, "digits.one_vs_all_accuracy")
    assert list(model["summary"]["intercept"]) == list("0123456789")


def test_titanic_with_defaults(api, shared):
    folds = {"method": "kfold", "folds": 5}
    model = api.train(shared / "tables/titanic.csv", target="Survived", validation=folds)
    assert model["algorithm"]["name"] == "logistic_regression"
    assert model["metrics"]["test"]["accuracy"] > 0.79


def test_adult_with_defaults(api, adults):
    assert accuracy(api, api.train(adults[0], target="x14"), adults[1], "x14") >= 0.85


def test_adult_as_the_reference_prepares_it(api, shared, adults):
    train, test = (table.dropna() for table in adults)
    keep_all = {
        name: {"min_count": 1} for name in train.select_dtypes(exclude="number") if name != "x14"
    }
    model = api.train(train, target="x14", algorithm=logistic(l2=1), prepare={"columns": keep_all})
    assert accuracy(api, model, test, "x14") == published(shared, "adult.logistic_accuracy")


def test_sms_spam_with_defaults(api, shared):
    lines = (shared / "tables/SMSSpamCollection").read_text().rstrip("\n").split("\n")
    table = pd.DataFrame([line.split("\t", 1) for line in lines], columns=["label", "message"])
    train, test = standard_split(table)
    model = api.train(train, target="label")
    answers = api.predict(model, test[["message"]])["predictions"]
    assert f1_score(test["label"], answers, pos_label="spam") >= 0.94
    assert model["summary"]["l2"] > 0
    assert "message:txt" in model["summary"]["telling_words"]["for"]


def test_the_threshold_speaks_of_the_positive_class(api, exams):
    rows = [[mark, 60] for mark in range(40, 90)]
    model = api.train(exams, target="column_3", positive=0, algorithm=logistic(threshold=0.9))
    answer = api.predict(model, rows)
    chances = np.array(answer["probabilities"])[:, answer["classes"].index(0)]
    assert ((chances > 0.5) & (chances < 0.9)).any()
    assert answer["predictions"] == np.where(chances >= 0.9, 0, 1).tolist()


def test_a_threshold_is_refused_for_many_classes(api):
    X, y = problem(classes=3)
    request = {"dataset": api.upload(frame(X, np.array(list("abc"))[y]))["id"], "target": "y"}
    request |= {"model": "three", "algorithm": logistic(threshold=0.3)}
    assert "needs two classes" in refusal(api.post("/v1/jobs/train", json=request))


@pytest.mark.parametrize(("ours", "theirs"), [("balanced", "balanced"), ({"true": 4}, {1: 4})])
def test_class_weights_agree_with_scikit_learn(api, ours, theirs):
    X, y = problem(classes=2)
    algorithm = logistic(class_weight=ours, l2=1)
    model = api.train(frame(X, y == 1), target="y", algorithm=algorithm, **AS_IS)
    expected = LogisticRegression(class_weight=theirs, tol=1e-10).fit(X, y)
    assert theta(model) == pytest.approx([*expected.intercept_, *expected.coef_[0]], abs=1e-5)


def test_a_weight_for_no_class_is_named(api):
    table = api.upload(frame([[1], [2], [3], [4]], ["spam", "ham"] * 2))
    algorithm = logistic(class_weight={"spma": 2})
    request = {"dataset": table["id"], "model": "typo", "target": "y", "algorithm": algorithm}
    assert 'Did you mean "spam"?' in refusal(api.post("/v1/jobs/train", json=request))


def test_two_separable_rows_give_a_finite_model(api):
    model = api.train(frame([[1.5], [2.5]], ["a", "b"]), target="y", validation=NO_VALIDATION)
    assert model["summary"]["l2"] > 0
    assert api.predict(model, [[1], [3]])["predictions"] == ["a", "b"]


def separable_tables():
    X, y = problem(400, classes=2)
    yield X, (X[:, 0] > 0.2).astype(int)
    yield np.column_stack([X, (y == 1) & (np.arange(400) < 20)]), y
    yield load_iris(return_X_y=True)


@pytest.mark.parametrize("solver", ["auto", "lbfgs"])
@pytest.mark.parametrize(("X", "y"), list(separable_tables()), ids=["all", "some rows", "a class"])
def test_separable_classes_get_a_penalty(X, y, solver):
    run = Run()
    model = fit("logistic_regression", as_data(X, y), run, solver=solver)
    assert "separated" in run.notes[0]
    assert model.outcome.l2 > 0
    assert np.abs(model.linear.weights).max() < 100


@pytest.mark.parametrize(("rows", "classes"), [(200, 2), (30_000, 2), (500, 3), (3000, 8)])
@pytest.mark.parametrize("seed", range(3))
def test_overlapping_classes_get_no_penalty(rows, classes, seed):
    X, y = problem(rows, classes=classes, seed=seed)
    X[:, 1] = np.exp(X[:, 1])
    assert fit("logistic_regression", as_data(X, y)).outcome.l2 == 0
