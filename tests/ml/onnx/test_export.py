"""An exported graph, run by onnxruntime, against the service's own answers."""

import json

import numpy as np
import pandas as pd
import pytest

from app.ml.prepare.formulas import FUNCTIONS
from tests.support.live import Live
from tests.support.service import frame, refusal

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

FEATURES = ["size", "skewed", "colour", "shop", "street", "member", "floor", "day"]
COLOURS = ["Red", "green", "Écru", "a+b (c)", "Straße"]
RESPELLED = ["RED", " green\t", "éCRU", "A+B (C)", "STRASSE", "red.", "mauve", "N/A", "aab c"]


def messy(rows, seed):
    """Every type of column, with gaps, and with categories of few, many and very many values."""
    random = np.random.default_rng(seed)
    colour, shop, street = (random.integers(0, count, rows) for count in (5, 14, 90))
    size, member, floor = random.normal(50, 10, rows), random.random(rows) < 0.4, shop % 4 * 10
    hours = random.integers(0, 24 * 900, rows)
    value = size / 10 + colour % 2 + shop % 3 + street % 2 + member + np.sin(hours / 1400)
    value += random.normal(0, 0.3, rows)
    table = pd.DataFrame(
        {
            "size": size,
            "skewed": random.lognormal(0, 1.5, rows),
            "colour": np.array(COLOURS)[colour],
            "shop": [f"shop {each}" for each in shop],
            "street": [f"s{each}" for each in street],
            "member": member,
            "floor": floor,
            "day": (pd.Timestamp("1969-01-01") + pd.to_timedelta(hours, "h")).astype(str),
        }
    ).astype(object)
    table = table.mask(random.random(table.shape) < 0.06)
    return table.assign(
        number=value,
        two=np.where(value > 8, "high", "low"),
        many=np.digitize(value, [6.5, 8, 9.5]) * 5,
    )


@pytest.fixture(scope="module")
def dataset(api):
    return api.upload(messy(400, 0), types="floor:category,street:category")


@pytest.fixture(scope="module")
def queries():
    table = messy(300, 1)[FEATURES]
    table.loc[: len(RESPELLED) - 1, "colour"] = RESPELLED
    table.loc[20:25, ["shop", "street", "floor"]] = ["new shop", "new street", 15]
    table.loc[26] = None
    return table


def session_of(api, model):
    response = api.get(f"/v1/models/{model['name']}/export", params={"format": "onnx"})
    assert response.is_success, response.text
    onnx.checker.check_model(response.content, full_check=True)
    return onnxruntime.InferenceSession(response.content)


def tensor(column, kind):
    if kind == "tensor(string)":
        return column.fillna("").to_numpy(object)[:, None]
    if column.name == "day":
        column = (pd.to_datetime(column) - pd.Timestamp(0)).dt.total_seconds()
    return np.array(column.tolist(), np.float64).reshape(len(column), -1)


def assert_matches(api, model, table):
    session, answer = session_of(api, model), api.predict(model, table)
    assert [each.name for each in session.get_inputs()] == model["features"]
    feeds = {each.name: tensor(table[each.name], each.type) for each in session.get_inputs()}
    names = [each.name for each in session.get_outputs()]
    outputs = dict(zip(names, session.run(None, feeds), strict=True))
    if "classes" in answer:
        assert (
            json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == model["classes"]
        )
        np.testing.assert_allclose(outputs["predict_proba"], answer["probabilities"], 1e-9, 1e-10)
        assert outputs["predict"].tolist() == answer["predictions"]
    else:
        assert names == ["predict"]
        np.testing.assert_allclose(outputs["predict"], answer["predictions"], 1e-9, 1e-10)
    assert len(np.unique(outputs["predict"])) > 1


def train(api, dataset, target, algorithm, **request):
    request |= {"target": target} if target else {}
    request.setdefault("features", FEATURES)
    return api.train(dataset, algorithm=algorithm, validation={"method": "none"}, **request)


FOR_ANY_TARGET = [
    {"name": "decision_tree", "max_depth": 9},
    {"name": "random_forest", "trees": 70},
    {"name": "gradient_boosting", "max_iterations": 70, "early_stopping": False},
    {"name": "neural_network", "hidden_layers": [6, 5], "max_iterations": 20, "l2": 1},
]
FOR_CLASSES = [
    {"name": "logistic_regression", "l2": 1},
    {"name": "svm", "kernel": "linear"},
    {"name": "svm", "kernel": "gaussian"},
]
CASES = [
    *((target, each) for each in FOR_ANY_TARGET for target in ("number", "two", "many")),
    *((target, each) for each in FOR_CLASSES for target in ("two", "many")),
    ("number", {"name": "linear_regression"}),
    ("number", {"name": "lasso", "l1": 1}),
    ("two", {"name": "logistic_regression", "l2": 1, "threshold": 0.8}),
    ("many", {"name": "logistic_regression", "l2": 1, "multiclass": "one_vs_all"}),
    ("many", {"name": "svm", "kernel": "polynomial"}),
    ("two", {"name": "perceptron"}),
    ("many", {"name": "winnow"}),
    ("two", FOR_ANY_TARGET[-1] | {"activation": "sigmoid", "l2": 0, "max_iterations": 60}),
    ("two", FOR_ANY_TARGET[-1] | {"activation": "tanh"}),
    (None, {"name": "kmeans", "k": 5}),
    (None, {"name": "pca", "components": 3}),
    (None, {"name": "ica", "components": 2}),
]


@pytest.mark.parametrize(("target", "algorithm"), CASES, ids=str)
def test_each_algorithm_matches_the_service(api, dataset, queries, target, algorithm):
    assert_matches(api, train(api, dataset, target, algorithm), queries)


@pytest.mark.parametrize("kernel", ["chi_square", "histogram_intersection"])
def test_kernels_of_amounts_match(api, dataset, queries, kernel):
    model = train(
        api, dataset, "two", {"name": "svm", "kernel": kernel}, prepare={"scale": "range"}
    )
    assert_matches(api, model, queries)


@pytest.mark.parametrize("positive", ["high", "low"])
@pytest.mark.parametrize("algorithm", [FOR_ANY_TARGET[1], FOR_CLASSES[0] | {"threshold": 0.3}])
def test_either_class_may_be_the_positive_one(api, dataset, queries, algorithm, positive):
    assert_matches(api, train(api, dataset, "two", algorithm, positive=positive), queries)


FORMULAS = {
    f"f_{name}": f"{name}(size / 20 - 2{', skewed / 50' * (function.nin - 1)})"
    for name, function in FUNCTIONS.items()
}


@pytest.mark.parametrize(
    "prepare",
    [
        {"polynomial_degree": 3},
        {"transform": "gaussian"},
        {"pca": {"components": 6}},
        {"derived": FORMULAS | {"again": "-f_abs ^ 2 * (1 + 2) / member"}},
        {"columns": {"size": {"flag_missing": True, "impute": 3.0}, "shop": {"max_features": 4}}},
    ],
    ids=lambda prepare: next(iter(prepare)),
)
def test_each_preparation_matches(api, dataset, queries, prepare):
    features = FEATURES + list(prepare.get("derived", ()))
    algorithm = {"name": "linear_regression", "l2": 1}
    model = train(api, dataset, "number", algorithm, prepare=prepare, features=features)
    assert_matches(api, model, queries)


@pytest.mark.parametrize("degree", [1, 2])
def test_a_vector_is_one_wide_input(api, degree):
    X = np.random.default_rng(0).normal(size=(60, 4))
    rows = [{"pixels": row.tolist(), "y": bool(row[0] > row[1])} for row in X]
    prepare = {"polynomial_degree": degree}
    model = api.train(rows, target="y", algorithm=FOR_CLASSES[0], prepare=prepare)
    rows[0]["pixels"][2] = None
    assert_matches(api, model, pd.DataFrame(rows))


@pytest.mark.parametrize("algorithm", [FOR_ANY_TARGET[1], FOR_CLASSES[2]])
def test_a_sparse_vector_is_given_in_full(api, algorithm):
    random = np.random.default_rng(0)
    X = random.random((80, 30)).round(2) * (random.random((80, 30)) < 0.2)
    lines = [
        f"{int(row[:15].sum() > row[15:].sum())} "
        + " ".join(f"{index + 1}:{row[index]}" for index in np.flatnonzero(row))
        for row in X
    ]
    dataset = api.upload("\n".join(lines), format="libsvm")
    target = next(each["name"] for each in dataset["columns"] if each["type"] != "vector")
    model = api.train(dataset, target=target, algorithm=algorithm)
    assert_matches(api, model, pd.DataFrame({model["features"][0]: X.tolist()}))


def test_thousands_of_levels_and_declared_markers(api):
    code = np.arange(12_000) % 2000
    table = pd.DataFrame({"_town": [f"Town number {each}" for each in code], "x": code % 7 - 1})
    dataset = api.upload(table.assign(y=np.sin(code)), types="_town:category", missing="-1")
    model = train(api, dataset, "y", {"name": "linear_regression", "l2": 1}, features=list(table))
    assert_matches(api, model, table[:2000:7].assign(_town=lambda rows: rows["_town"].str.upper()))


def test_what_cannot_be_exported_is_refused_by_name(api, dataset):
    def refused(name):
        return refusal(api.get(f"/v1/models/{name}/export?format=onnx"))

    assert '"knn"' in refused(train(api, dataset, "two", {"name": "knn"})["name"])
    assert "learned online" in refused(Live.create(api).name)
    notes = [{"note": f"we like item {each % 5} a lot", "y": each % 5 < 2} for each in range(40)]
    model = api.train(api.upload(notes, types="note:text"), target="y", algorithm=FOR_CLASSES[0])
    assert '"text"' in refused(model["name"])
    assert '"note"' in refused(model["name"])
    clash = frame(np.arange(30.0)[:, None] % 7, np.arange(30.0) / 3).rename(
        columns={"x0": "predict"}
    )
    model = api.train(clash, target="y", algorithm={"name": "linear_regression"})
    assert '"predict"' in refused(model["name"])
