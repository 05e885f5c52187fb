import numpy as np
import pytest
import scipy.io
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

from app.errors import InvalidInput
from app.ml.run import Run
from tests.support.executors import forgetful
from tests.support.service import frame, ok, refusal
from tests.support.unsupervised import blobs, fit, seeds, submit

UNSCALED = {"scale": "none"}
COURSE_START = [[3, 3], [6, 2], [8, 5]]


def test_follows_the_centroids_of_course_exercise_7(api, shared):
    algorithm = {"name": "kmeans", "initial_centroids": COURSE_START, "max_iterations": 10}
    model = api.train(shared / "course/ex7data2.mat", algorithm=algorithm, prepare=UNSCALED)
    history = ok(api.get(f"/v1/models/{model['name']}/history"))

    first = [[2.428301, 3.157924], [5.813503, 2.633656], [7.119387, 3.616684]]
    last = [[1.9539947, 5.0255701], [3.0436712, 1.0154104], [6.0336674, 3.0005251]]
    assert_allclose(history["centroids"][0], first, atol=1e-6)
    assert_allclose(model["summary"]["centroids"], last, atol=1e-6)
    assert history["centroids"][-1] == model["summary"]["centroids"]
    assert len(history["centroids"]) == len(history["cost"])
    assert history["cost"] == sorted(history["cost"], reverse=True)
    assert model["summary"]["distortion"] * 300 == pytest.approx(266.65852)
    assert model["metrics"]["train"]["distortion"] * 300 == pytest.approx(266.65852)


def test_starts_and_centroids_are_in_the_units_of_the_data(api):
    X = blobs(200, 2, 2, spread=10) * [1000, 0.01] + [5e4, -3]
    start = X[[X[:, 0].argmin(), X[:, 0].argmax()]]
    model = api.train(frame(X), algorithm={"name": "kmeans", "initial_centroids": start.tolist()})

    clusters = np.array(api.predict(model, X)["predictions"])
    assert api.predict(model, start)["predictions"] == [0, 1]
    assert_allclose(model["summary"]["centroids"], [X[clusters == c].mean(axis=0) for c in (0, 1)])
    assert model["summary"]["sizes"] == np.bincount(clusters).tolist()


@pytest.mark.parametrize("start", ["kmeans++", "random"])
def test_finds_the_two_clusters_of_the_tutorial(api, shared, start):
    path = shared / "course/two_clusters.tsv"
    model = api.train(path, algorithm={"name": "kmeans", "k": 2, "start": start})

    clusters = api.predict(model, np.loadtxt(path))["predictions"]
    assert clusters == [clusters[0]] * 20 + [1 - clusters[0]] * 20


def test_quantises_the_birds_colours_as_well_as_scikit_learn(api, shared):
    pixels = scipy.io.loadmat(shared / "course/bird_small.mat")["A"].reshape(-1, 3).astype(float)
    model = api.train(frame(pixels), algorithm={"name": "kmeans", "k": 16}, prepare=UNSCALED)

    palette = np.array(model["summary"]["centroids"])
    error = np.square(palette[api.predict(model, pixels)["predictions"]] - pixels).sum()
    assert len(palette) == 16
    assert error / len(pixels) == pytest.approx(model["summary"]["distortion"])
    assert error <= KMeans(16, n_init=10, random_state=0).fit(pixels).inertia_ * 1.001


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        ({"k": 6}, "at most 5"),
        ({"k": 3, "initial_centroids": [[0, 0], [1, 1]]}, "leave k out"),
        ({"initial_centroids": [[0, 0], [1]]}, "same number of values"),
    ],
)
def test_impossible_settings_are_refused_at_once(api, settings, remedy):
    dataset = api.upload(frame(blobs(5, 2, 2)))
    assert remedy in refusal(submit(api, dataset, name="kmeans", **settings))


def test_a_start_of_the_wrong_width_names_the_features():
    with pytest.raises(InvalidInput, match='"column_1", "column_2"'):
        fit("kmeans", blobs(9, 2, 2), initial_centroids=[[0, 0, 0]])


@given(seeds, st.sampled_from([1, 3, 20, 150]), st.integers(1, 12), st.booleans())
def test_takes_the_steps_of_textbook_lloyd(seed, width, k, sparse):
    X = blobs(600, width, 4, spread=1, seed=seed)
    X[k:] *= X[k:] > -0.5
    weights = np.random.default_rng(seed).uniform(0.1, 3, len(X))
    expected, start, steps = X[:k], X[:k].tolist(), 0
    while steps < 8:
        clusters = cdist(X, expected).argmin(axis=1)
        members = (clusters == np.arange(k)[:, None]) * weights
        if not members.any(axis=1).all():
            break
        expected, steps = members @ X / members.sum(axis=1, keepdims=True), steps + 1

    rows = scipy.sparse.csr_array(X) if sparse else X
    model = fit("kmeans", rows, weights, initial_centroids=start, max_iterations=steps, tolerance=0)

    distances = cdist(X, expected, "sqeuclidean")
    assert_allclose(model.centroids, expected[np.unique(distances.argmin(axis=1))], atol=1e-9)
    assert model.distortion == pytest.approx(np.average(distances.min(axis=1), weights=weights))
    assert_array_equal(model.predict(rows).values, cdist(X, model.centroids).argmin(axis=1))


def test_agrees_with_scikit_learn_from_the_same_start():
    X = blobs(9000, 8, 5, spread=1)
    model = fit("kmeans", X, initial_centroids=X[:20].tolist(), tolerance=0)
    assert_allclose(model.centroids, KMeans(20, init=X[:20], tol=0).fit(X).cluster_centers_)


@pytest.mark.parametrize("unit", [1e-40, 1.0, 1e40])
def test_tells_apart_clusters_that_float32_cannot(unit):
    centres = np.array([0, 10, 1e9, 1e9 + 10])[:, None]
    X = (np.tile(centres, (100, 1)) + np.random.default_rng(0).uniform(-1, 1, (400, 1))) * unit
    model = fit("kmeans", X, initial_centroids=X[:4].tolist())
    assert_allclose(model.centroids, X.reshape(100, 4, 1).mean(axis=0), rtol=1e-12)


@pytest.mark.parametrize("start", ["kmeans++", "random"])
def test_an_extreme_row_does_not_blur_the_others(start):
    X = blobs(500, 2, 2, spread=10)
    model = fit("kmeans", np.vstack([[1e18, 0], X]), k=3, start=start)
    assert model.distortion * 501 == pytest.approx(fit("kmeans", X, k=2).distortion * 500)


def test_values_too_large_to_square_are_refused():
    with pytest.raises(InvalidInput, match=r"prepare\.scale"):
        fit("kmeans", np.array([[1e300], [-1e300], [0.0]]), k=2)


def test_an_empty_cluster_starts_again():
    X = blobs(300, 2, 3, spread=20)
    model = fit("kmeans", X, initial_centroids=[[0, 0], [1e4, 0], [1e4, 0]])
    assert len(model.sizes) == 3
    assert model.distortion == pytest.approx(fit("kmeans", X, k=3).distortion)


@pytest.mark.parametrize("start", ["kmeans++", "random"])
@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array])
@pytest.mark.parametrize("distinct", [1, 3])
def test_keeps_no_more_clusters_than_there_are_distinct_rows(start, form, distinct):
    run = Run()
    X = np.repeat(blobs(distinct, 4, 2), 7, axis=0)
    model = fit("kmeans", form(X), run=run, start=start)
    assert model.sizes.tolist() == [7] * distinct
    assert run.notes == [
        f"Only {distinct} of 8 clusters were kept: there are no more distinct rows."
    ]


def test_a_large_table_keeps_its_tiny_remote_cluster():
    X = blobs(60_000, 3, 3, spread=10)
    X[[7, 40_000]] += 2000
    assert sorted(fit("kmeans", X, k=4, restarts=1).sizes)[0] == 2


def test_restarts_find_a_lower_distortion():
    X = blobs(1000, 2, 15, spread=15)
    one, many = (fit("kmeans", X, k=15, start="random", restarts=n).distortion for n in (1, 30))
    assert many < one


def test_losing_every_cache_changes_nothing():
    X = blobs(40_000, 4, 6, spread=1.5)
    kept, lost = fit("kmeans", X, k=6), fit("kmeans", X, executor=forgetful, k=6)
    assert_allclose(lost.centroids, kept.centroids, atol=1e-11)
    assert_array_equal(lost.sizes, kept.sizes)


def test_the_history_of_large_centroids_is_bounded():
    run = Run()
    X = scipy.sparse.csr_array(np.pad(blobs(100, 2, 1), [(0, 0), (0, 20_000)]))
    fit("kmeans", X, run=run, k=9, restarts=1, start="random")
    assert len(run.history["centroids"]) == 1 < len(run.history["cost"])
    assert "history holds" in run.notes[0]


def test_one_start_finds_every_one_of_many_clusters():
    X = blobs(3000, 16, 30, spread=3)
    assert fit("kmeans", X, k=30, restarts=1).distortion < 16
