"""Each plot is read back from its SVG, where words stay text."""

import io
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.datasets import load_iris, make_blobs

from app.ml.registry import ALGORITHMS
from tests.support.service import frame, fresh_name, ok, refusal

SVG = "{http://www.w3.org/2000/svg}"
DESCENT = {"name": "linear_regression", "solver": "gradient_descent"}


def path_of(thing):
    if "kind" in thing:
        return f"/v1/jobs/{thing['id']}/plots"
    if "version" in thing:
        return f"/v1/models/{thing['name']}@{thing['version']}/plots"
    return f"/v1/datasets/{thing['id']}/plots"


def listed(api, thing):
    return [item["name"] for item in ok(api.get(path_of(thing)))["items"]]


def drawn(api, thing, name, **options):
    response = api.get(f"{path_of(thing)}/{name}", params=options)
    assert response.status_code == 200, response.text
    return response


def words(api, thing, name, **options):
    response = drawn(api, thing, name, **options)
    assert response.headers["content-type"] == "image/svg+xml"
    root = ElementTree.fromstring(response.content)
    assert not list(root.iter(f"{SVG}script"))
    return [each.text for each in root.iter(f"{SVG}text")]


def prose(api, thing, name, **options):
    return " ".join(words(api, thing, name, **options))


@pytest.fixture(scope="module")
def iris(api):
    data = load_iris(as_frame=True)
    return api.upload(data.data.assign(species=data.target_names[data.target]))


@pytest.fixture(scope="module")
def houses(api):
    random = np.random.default_rng(0)
    area, noise = random.uniform(50, 250, 120), random.normal(size=(2, 120))
    price = 1000 * area + 20_000 * noise[0]
    table = {"noise": noise[1], "area": area, "dear": price > 150_000, "price": price}
    return api.upload(pd.DataFrame(table))


def test_a_dataset_has_histograms_and_a_scatter_of_its_most_telling_columns(api, iris):
    assert listed(api, iris) == ["histogram", "scatter"]
    assert {"petal length (cm)", "petal width (cm)", "setosa"} <= set(words(api, iris, "scatter"))
    assert "sepal width (cm)" in words(api, iris, "scatter", x="sepal width (cm)")
    assert words(api, iris, "histogram", column="species").count("50") >= 3
    assert {"sepal length (cm)", "virginica"} <= set(words(api, iris, "histogram"))
    response = drawn(api, iris, "scatter", format="png")
    assert response.headers["content-type"] == "image/png"
    assert Image.open(io.BytesIO(response.content)).size == (960, 600)


def test_a_small_count_that_tells_most_is_drawn_by_default(api):
    random = np.random.default_rng(0)
    X, calls = random.normal(size=(300, 2)), random.integers(0, 6, 300)
    left = calls / 2 + X.sum(axis=1) / 2 + random.normal(size=300) / 2 > 2
    dataset = api.upload(frame(X).assign(calls=calls, left=left))
    model = api.train(dataset, target="left")
    assert "calls" in words(api, dataset, "scatter")
    assert "calls" in words(api, model, "decision_boundary")
    assert "left by calls" in words(api, model, "fit")


def test_many_rows_make_a_small_file_that_counts_them_all(api):
    X = np.random.default_rng(0).normal(size=(50_000, 2))
    X[0, 0], X[1:4, 1] = 1e300, np.nan
    dataset = api.upload(frame(X))
    text = prose(api, dataset, "scatter")
    assert "All 50,000 rows. Not drawn for lack of a value: 3. Far beyond the axes: 1." in text
    assert len(drawn(api, dataset, "scatter").content) < 200_000


@pytest.mark.parametrize(
    ("request_", "status", "remedy"),
    [
        ("scater", 404, 'Did you mean "scatter"?'),
        ("scatter?x=specie", 422, 'Did you mean "species"?'),
        ("scatter?x=species&y=species", 422, "two different"),
        ("scatter?color=petal length (cm)", 422, "up to 30 classes"),
        ("scatter?format=gif", 422, "format=svg or png"),
        ("scatter?format=pdf", 422, "'png'"),
        ("scatter?width=3", 422, 'no option "width"'),
        ("histogram?x=species", 422, 'It takes "column".'),
    ],
)
def test_a_wrong_request_is_told_the_remedy(api, iris, request_, status, remedy):
    assert remedy in refusal(api.get(f"{path_of(iris)}/{request_}"), status)


@pytest.mark.parametrize("owner", ["datasets", "models", "jobs"])
def test_what_does_not_exist_has_no_plots(api, owner):
    assert "absent" in refusal(api.get(f"/v1/{owner}/absent/plots"), 404)


def test_users_text_stays_text(api):
    labels = ["$a^$ b", "_hidden", "<script>&", "猫"]
    X, y = make_blobs(80, centers=4, random_state=0)
    table = pd.DataFrame({"$\\x$": X[:, 0], "bell\x07": X[:, 1], "_y": np.array(labels)[y]})
    model = api.train(table, target="_y", algorithm="decision_tree")
    assert {*labels, "_y", "$\\x$", "bell "} <= set(words(api, model, "decision_boundary"))
    assert set(labels) <= set(words(api, model, "confusion_matrix"))
    assert "_y = <script>&" in words(api, model, "tree")


@pytest.mark.parametrize(
    "name", sorted(set(ALGORITHMS) - {"collaborative_filtering", "content_based"})
)
def test_every_listed_plot_of_every_algorithm_is_drawn(api, houses, name):
    targets = {"regression": "price", "classification": "dear"}
    target = targets.get(ALGORITHMS[name].params.tasks[0])
    model = api.train(
        houses, algorithm=name, target=target, features=["noise", "area"], validation="none"
    )
    names = listed(api, model)
    assert names
    for each in names:
        assert len(words(api, model, each)) > 3


def test_a_regression_is_drawn_along_the_feature_that_matters(api, houses):
    model = api.train(houses, target="price", features=["noise", "area"])
    assert "price by area" in words(api, model, "fit")
    assert "price by noise" in words(api, model, "fit", x="noise")
    assert "Predicted price" in words(api, model, "residuals")


def test_the_course_descent_is_drawn_on_its_contours(api, shared):
    algorithm = DESCENT | {"learning_rate": 0.01, "max_iterations": 1500, "tolerance": 0}
    table = shared / "course/ex1data1.txt"
    model = api.train(table, target="column_2", algorithm=algorithm, prepare={"scale": "none"})
    shown = words(api, model, "cost_contour")
    assert {"Start", "1,500 iterations", "Fit: cost 4.483", "Coefficient of column_1"} <= set(shown)
    assert "It ended at 4.4834 after 1,500 iterations." in words(api, model, "cost")


@pytest.mark.parametrize("solver", ["gradient_descent", "sgd", "newton", "bfgs"])
@pytest.mark.parametrize("features", [["area"], ["area", "noise"]])
def test_the_path_runs_from_zero_to_the_fit_in_own_units(api, houses, solver, features):
    algorithm = {"name": "logistic_regression", "solver": solver, "l2": 1, "max_iterations": 30}
    algorithm |= {"intercept": len(features) == 1, "class_weight": "balanced"}
    model = api.train(
        houses, target="dear", features=features, algorithm=algorithm, validation="none"
    )
    summary = model["summary"]
    path = ok(api.get(f"/v1/models/{model['name']}/history"))["weights"]
    assert path[0] == [0, 0]
    assert len(path) == summary["iterations"] + 1
    assert path[-1] == pytest.approx([summary["intercept"], *summary["coefficients"].values()][-2:])
    if solver == "newton":
        root = ElementTree.fromstring(drawn(api, model, "cost_contour").content)
        texts = root.iter(f"{SVG}text")
        levels = [float(each.text) for each in texts if "#0072b2" in each.get("style")]
        assert 0 < min(levels) - summary["cost"] < (max(levels) - summary["cost"]) / 20


def test_the_rings_are_the_support_vectors(api, shared):
    algorithm = {"name": "svm", "kernel": "gaussian", "sigma": 0.5}
    model = api.train(shared / "course/ex6data3.mat", target="y", algorithm=algorithm)
    root = ElementTree.fromstring(drawn(api, model, "decision_boundary").content)
    groups = [each for each in root.iter(f"{SVG}g") if "PathCollection" in each.get("id", "")]
    (rings,) = [each for each in groups if b"fill: none" in ElementTree.tostring(each)]
    assert len(list(rings.iter(f"{SVG}use"))) == model["summary"]["support_vectors"]
    assert "Margins" in words(api, model, "decision_boundary")


def test_scores_are_the_held_out_ones_and_outlive_the_dataset(api):
    X, y = make_blobs(200, centers=2, cluster_std=3, random_state=0)
    dataset = api.upload(frame(X, y))
    model = api.train(dataset, target="y")
    assert listed(api, model)[:2] == ["decision_boundary", "fit"]
    assert api.delete(f"/v1/datasets/{dataset['id']}").is_success
    assert listed(api, model) == ["confusion_matrix", "roc", "precision_recall", "cost"]
    test = model["metrics"]["test"]
    counts = [str(count) for row in test["confusion_matrix"] for count in row]
    assert " ".join(counts) in prose(api, model, "confusion_matrix")
    assert f"Model: area {test['roc_auc']:.3f}" in words(api, model, "roc")
    assert "On 200 held-out rows." in prose(api, model, "precision_recall")


def test_clusters_move_through_each_place_of_their_centroids(api):
    X, _ = make_blobs(90, centers=[[0, 0], [8, 0], [4, 7]], random_state=0)
    start = [[0, 0], [1, 0], [2, 1]]
    model = api.train(frame(X), algorithm={"name": "kmeans", "initial_centroids": start})
    assert {"Path of a centroid", "Cluster 2"} <= set(words(api, model, "clusters"))
    history = ok(api.get(f"/v1/models/{model['name']}/history"))
    film = Image.open(io.BytesIO(drawn(api, model, "clusters", format="gif").content))
    assert film.n_frames == 1 + len(history["centroids"])


def test_a_dendrogram_accounts_for_every_row(api, iris):
    model = api.train(iris, algorithm={"name": "hierarchical", "k": 3})
    shown = words(api, model, "dendrogram")
    twigs = [each.split() for each in shown if each.count(" ") == 1 and "row" in each]
    assert sum(1 if first == "row" else int(first) for first, _ in twigs) == 150
    assert "Cut into 3" in shown


def test_a_projection_is_marked_by_the_column_that_it_left_out(api, iris):
    features = [column["name"] for column in iris["columns"][:4]]
    model = api.train(iris, algorithm={"name": "pca", "components": 2}, features=features)
    assert "2 components keep 95.8% of the variance" in words(api, model, "variance")
    shown = words(api, model, "projection")
    assert {"Component 1 (73.0% of the variance)", "versicolor"} <= set(shown)


def test_a_search_compares_learning_rates(api, houses):
    job = api.job(
        "search",
        dataset=houses["id"],
        model=fresh_name(),
        target="price",
        features=["area"],
        algorithm=DESCENT | {"max_iterations": 40},
        grid={"algorithm.learning_rate": [0.03, 0.3, 30]},
    )
    assert {"0.03", "0.3"} <= set(words(api, job, "learning_rates"))
    assert "diverged or failed: 30." in prose(api, job, "learning_rates")
    assert "Best: 0.3" in words(api, job, "trials")
    assert "fit" in listed(api, job)
    api.delete(f"/v1/models/{job['result']['model']}")
    api.train(houses, model=job["result"]["model"], target="area")
    assert listed(api, job) == ["learning_rates", "trials"]


def test_a_search_shows_the_elbow(api):
    X, _ = make_blobs(150, centers=[[0, 0], [20, 0], [10, 17]], random_state=0)
    dataset = api.upload(frame(X))
    job = api.job("search", dataset=dataset["id"], model=fresh_name(), algorithm="kmeans")
    assert "The elbow is at k = 3" in words(api, job, "elbow")


def test_the_jobs_that_judge_a_model_have_plots(api, houses):
    model = api.train(houses, target="dear", features=["noise", "area"])["name"]
    job = api.job("diagnose", model=model)
    names = ["learning_curve", "validation_curve", "confusion_matrix", "roc", "precision_recall"]
    assert listed(api, job) == names
    verdict = job["result"]["verdict"].replace("_", " ")
    assert f"Learning curve: {verdict}" in words(api, job, "learning_curve")
    assert {"l2", "Held-out rows"} <= set(words(api, job, "validation_curve"))
    job = api.job("evaluate", model=model, dataset=houses["id"])
    assert "area noise" in prose(api, job, "importances")
    assert "True dear" in words(api, job, "confusion_matrix")
    job = api.job("ceiling", dataset=houses["id"], stages=[model])
    assert f"Most is to be gained at {model}" in words(api, job, "ceiling")


def test_a_live_model_shows_its_cost_once_it_has_one(api):
    request = {"name": fresh_name(), "target": "y", "algorithm": {"name": "linear_regression"}}
    model = ok(api.post("/v1/models", json=request))
    assert listed(api, model) == []
    rows = [{"x": x, "y": 2 * x} for x in np.random.default_rng(0).normal(size=2500)]
    ok(api.post(f"/v1/models/{model['name']}/learn", json={"rows": rows}))
    assert "Examples seen" in words(api, model, "cost")


def test_plots_asked_for_at_once_come_out_as_they_do_alone(api, iris):
    def histogram(column):
        return drawn(api, iris, "histogram", column=column["name"]).content

    with ThreadPoolExecutor(5) as pool:
        together = list(pool.map(histogram, iris["columns"]))
    assert together == [histogram(column) for column in iris["columns"]]
