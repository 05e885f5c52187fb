import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score

from app.errors import InvalidInput
from app.ml.algorithms.hierarchical import HierarchicalParams
from app.ml.estimator import Shape
from app.ml.run import Run
from tests.support.service import frame, ok, refusal
from tests.support.unsupervised import blobs, fit, seeds, submit

LINKAGES = ["single", "complete", "average", "ward"]
UNSCALED = {"scale": "none"}


@pytest.mark.parametrize("linkage", LINKAGES)
def test_tree_and_cut_are_scipys(api, shared, linkage):
    X = np.loadtxt(shared / "course/two_clusters.tsv") + np.random.default_rng(0).random((40, 2))
    algorithm = {"name": "hierarchical", "linkage": linkage, "k": 4}
    model = api.train(frame(X), algorithm=algorithm, prepare=UNSCALED)

    expected, summary = hierarchy.linkage(X, linkage), model["summary"]
    keys = "left", "right", "distance", "size"
    assert_allclose([[merge[key] for key in keys] for merge in summary["merges"]], expected)
    clusters = np.array(api.predict(model, X)["predictions"])
    assert adjusted_rand_score(clusters, hierarchy.fcluster(expected, 4, "maxclust")) == 1
    centroids = np.array([X[clusters == cluster].mean(axis=0) for cluster in range(4)])
    assert_allclose(summary["centroids"], centroids)
    assert summary["sizes"] == np.bincount(clusters).tolist()
    assert summary["distortion"] == pytest.approx(np.square(X - centroids[clusters]).sum() / 40)
    assert model["metrics"]["train"]["distortion"] == pytest.approx(summary["distortion"])


def test_cuts_by_distance_and_keeps_the_whole_tree_in_its_history(api):
    X = blobs(300, 3, 5)
    algorithm = {"name": "hierarchical", "linkage": "average", "distance": 3}
    model = api.train(frame(X), algorithm=algorithm, prepare=UNSCALED)

    expected = hierarchy.fcluster(hierarchy.linkage(X, "average"), 3, "distance")
    assert adjusted_rand_score(api.predict(model, X)["predictions"], expected) == 1
    merges = ok(api.get(f"/v1/models/{model['name']}/history"))["merges"]
    assert [merge["node"] for merge in merges] == list(range(300, 599))
    assert merges[-200:] == model["summary"]["merges"]


def test_new_rows_follow_the_shape_of_their_cluster(api):
    X, moon = make_moons(600, noise=0.03, random_state=0)
    model = api.train(
        frame(X[:400]), algorithm={"name": "hierarchical", "linkage": "single", "k": 2}
    )
    assert adjusted_rand_score(api.predict(model, X[400:])["predictions"], moon[400:]) == 1


def test_two_cuts_are_refused(api):
    dataset = api.upload(frame(blobs(5, 2, 2)))
    assert "not both" in refusal(submit(api, dataset, name="hierarchical", k=2, distance=1))


@pytest.mark.parametrize("linkage", LINKAGES)
@given(seeds, st.sampled_from([2, 3, 40, 700]), st.sampled_from([1, 6, 30]))
def test_narrow_and_wide_trees_are_scipys(linkage, seed, count, width):
    X = blobs(count, width, 4, seed=seed)
    model, expected = fit("hierarchical", X, linkage=linkage), hierarchy.linkage(X, linkage)
    assert_allclose(model.heights, expected[:, 2], rtol=1e-8)
    assert_array_equal(model.tree, expected[:, [0, 1, 3]])


@pytest.mark.parametrize("linkage", LINKAGES)
@pytest.mark.parametrize("width", [2, 30])
def test_close_rows_far_from_the_rest_keep_their_distances(linkage, width):
    X = blobs(60, width, 2)
    X[:25] += 1e9
    model = fit("hierarchical", X, linkage=linkage)
    assert_allclose(model.heights, hierarchy.linkage(X, linkage)[:, 2], rtol=1e-5)


@pytest.mark.parametrize("linkage", LINKAGES)
@pytest.mark.parametrize("width", [2, 30])
def test_a_weight_counts_as_repeated_rows(linkage, width):
    X, weights = blobs(50, width, 3), np.random.default_rng(0).integers(1, 4, 50)
    weighted = fit("hierarchical", X, weights.astype(float), linkage=linkage)
    repeated = fit("hierarchical", np.repeat(X, weights, axis=0), linkage=linkage)
    assert_allclose(weighted.heights, repeated.heights[-49:])
    assert_allclose(weighted.centroids, repeated.centroids)


@pytest.mark.parametrize("linkage", LINKAGES)
@pytest.mark.parametrize("count", [20, 200])
def test_rows_that_all_tie_still_make_a_tree(linkage, count):
    model = fit("hierarchical", np.eye(count) * 0.3, linkage=linkage)
    assert_allclose(model.heights, 0.3 * np.sqrt(2))
    assert model.tree[-1, 2] == count


@pytest.mark.parametrize("linkage", LINKAGES)
@pytest.mark.parametrize(("distinct", "copies"), [(1, 1), (3, 5)])
def test_equal_rows_are_never_parted(linkage, distinct, copies):
    run = Run()
    model = fit(
        "hierarchical", np.tile(blobs(distinct, 2, 2), (copies, 1)), run=run, linkage=linkage
    )
    assert model.sizes.tolist() == [copies] * distinct
    assert "no more distinct rows" in run.notes[0]


@pytest.mark.parametrize("linkage", ["ward", "single"])
def test_memory_grows_with_the_rows_and_not_their_pairs(linkage):
    X = blobs(8000, 3, 5)
    fit("hierarchical", X[:50], linkage=linkage)
    tracemalloc.start()
    fit("hierarchical", X, linkage=linkage)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    params = HierarchicalParams(linkage=linkage)
    assert peak <= params.working_bytes(Shape(8000, 3, 3, False, "clustering")) < 1000 * 8000


def test_too_many_rows_are_refused_with_an_alternative():
    with pytest.raises(InvalidInput, match="Use kmeans"):
        HierarchicalParams().check(Shape(1_000_000, 3, 3, False, "clustering"))
