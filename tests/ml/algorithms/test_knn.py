import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_diabetes, load_wine
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from app.ml.algorithms.knn import Knn, KnnParams
from app.ml.run import Run
from tests.support.labelled import labelled, standard_split
from tests.support.service import frame

UNSCALED = {"prepare": {"scale": "none"}, "validation": {"method": "none"}}


def test_nearest_neighbour_on_the_digits(api, shared):
    train, test = standard_split(pd.read_csv(shared / "course/mnist_5k.csv.gz", header=None))
    request = {"target": "y", "algorithm": {"name": "knn", "k": 1}, **UNSCALED}
    model = api.train(frame(train.iloc[:, :-1], train[784].to_numpy()), **request)
    held_out = api.upload(frame(test.iloc[:, :-1], test[784].to_numpy()))
    scored = api.result("evaluate", model=model["name"], dataset=held_out["id"], importance=False)
    assert scored["metrics"]["accuracy"] == pytest.approx(0.956)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize(
    ("loader", "peer", "method", "field"),
    [
        (load_wine, KNeighborsClassifier, "predict_proba", "probabilities"),
        (load_diabetes, KNeighborsRegressor, "predict", "predictions"),
    ],
)
def test_answers_agree_with_scikit_learn(api, loader, peer, method, field, weights):
    table = frame(*loader(return_X_y=True)).drop(columns="x1")
    train, X = standard_split(table)[0], table.drop(columns="y")
    model = api.train(train, target="y", algorithm={"name": "knn", "weights": weights})
    reference = make_pipeline(StandardScaler(), peer(weights=weights, algorithm="kd_tree"))
    wanted = getattr(reference.fit(train.drop(columns="y"), train.y), method)(X)
    np.testing.assert_allclose(api.predict(model, X)[field], wanted, atol=1e-6)


def test_explain_names_the_dataset_rows_behind_an_answer(api):
    table = "size,kind\n0.5,\n1.5,small\n9.5,large\n4.5,middling\n"
    algorithm = {"name": "knn", "k": 2, "weights": "distance"}
    model = api.train(table, target="kind", algorithm=algorithm, **UNSCALED)
    answer = api.predict(model, [{"size": 0.5}], explain=True)
    assert answer["predictions"] == ["small"]
    assert answer["neighbours"] == [
        [
            {"row": 1, "value": "small", "distance": 1, "share": pytest.approx(0.8)},
            {"row": 3, "value": "middling", "distance": 4, "share": pytest.approx(0.2)},
        ]
    ]


def test_row_weights_count_and_k_is_cut_to_the_rows_that_have_any():
    X, run = np.arange(4.0)[:, None], Run()
    model = Knn.fit(labelled(X, [0, 1, 1, 0], np.array([6.0, 1, 1, 0])), KnnParams(), run)
    assert model.predict(X[:1]).probabilities[0] == pytest.approx([0.75, 0.25])
    assert "k is 3 and not 5" in run.notes[0]
