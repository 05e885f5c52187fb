import numpy as np
import pytest
import scipy.io
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

from tests.support.service import frame, ok, refusal
from tests.support.unsupervised import blobs, submit


def reconstruct(api, model, coordinates):
    path = f"/v1/models/{model['name']}/reconstruct"
    return np.array(ok(api.post(path, json={"rows": coordinates}))["rows"])


def test_projects_and_recovers_as_course_exercise_7(api, shared):
    path = shared / "course/ex7data1.mat"
    X = scipy.io.loadmat(path)["X"]
    model = api.train(path, algorithm={"name": "pca", "components": 1}, prepare={"scale": "sample"})

    coordinates = api.predict(model, X[:1])["predictions"]
    recovered = (reconstruct(api, model, coordinates) - X.mean(axis=0)) / X.std(axis=0, ddof=1)
    # The course's component has the other sign.
    assert_allclose(model["summary"]["components"], [[0.707107, 0.707107]], atol=1e-6)
    assert_allclose(coordinates, [[-1.481274]], atol=1e-6)
    assert_allclose(recovered, [[-1.047419, -1.047419]], atol=1e-6)
    assert_allclose(model["summary"]["explained_variance_ratio"], [0.86776519])


def test_keeps_99_percent_of_the_variance_by_default(api, shared):
    X = np.loadtxt(shared / "tables/winequality-red.csv", delimiter=";", skiprows=1)
    model = api.train(frame(X), algorithm={"name": "pca"})

    standard, summary = scale(X), model["summary"]
    expected = PCA(0.99).fit(standard)
    coordinates = api.predict(model, X)["predictions"]
    assert summary["component_count"] == expected.n_components_ < 12
    assert_allclose(summary["explained_variance_ratio"], expected.explained_variance_ratio_)
    assert_allclose(coordinates, expected.transform(standard), atol=1e-9)
    by_hand = (X - summary["mean"]) / summary["scale"] @ np.transpose(summary["components"])
    assert_allclose(coordinates, by_hand, atol=1e-9)
    lost = (reconstruct(api, model, coordinates) - X) / X.std(axis=0)
    metrics = model["metrics"]["train"]
    assert metrics["reconstruction_error"] == pytest.approx(np.square(lost).sum(axis=1).mean())
    assert metrics["variance_kept"] == pytest.approx(expected.explained_variance_ratio_.sum())


def test_the_error_on_other_rows_counts_their_shift(api):
    X = blobs(200, 5, 3)
    model = api.train(
        frame(X), algorithm={"name": "pca", "components": 2}, prepare={"scale": "none"}
    )

    other = X[:50] + 4
    result = api.result("evaluate", model=model["name"], dataset=api.upload(frame(other))["id"])
    lost = reconstruct(api, model, api.predict(model, other)["predictions"]) - other
    assert result["metrics"]["reconstruction_error"] == pytest.approx(np.square(lost).sum() / 50)


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [({"components": 4}, "at most 3"), ({"components": 2, "variance": 0.9}, "not both")],
)
def test_impossible_settings_are_refused_at_once(api, settings, remedy):
    dataset = api.upload(frame(blobs(10, 3, 2)))
    assert remedy in refusal(submit(api, dataset, name="pca", **settings))
