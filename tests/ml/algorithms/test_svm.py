import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, make_blobs
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import chi2_kernel, polynomial_kernel, rbf_kernel
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from app.errors import InvalidInput
from app.ml.algorithms.svm import Svm, SvmParams
from app.ml.run import Run
from app.ml.stored import load
from app.ml.svm.similarity import Similarity
from tests.support.labelled import (
    accuracy,
    labelled,
    overlapping_classes,
    sms_messages,
    standard_split,
)
from tests.support.saving import dump
from tests.support.service import frame, ok, refusal

AS_PUBLISHED = {"prepare": {"scale": "none"}, "validation": {"method": "none"}}
REFERENCE_KERNELS = {
    "linear": lambda A, B: A @ B.T,
    "gaussian": lambda A, B: rbf_kernel(A, B, gamma=0.125),
    "polynomial": lambda A, B: polynomial_kernel(A, B, gamma=0.125),
    "chi_square": lambda A, B: chi2_kernel(A, B, gamma=0.125),
    "histogram_intersection": lambda A, B: np.minimum(A[:, None], B).sum(axis=2),
}


def svm(**settings):
    return {"name": "svm", **settings}


def fit(X, y, weights=None, run=None, **settings):
    return Svm.fit(labelled(X, y, weights), SvmParams(**settings), run or Run())


def primal_cost(model, X, y, c):
    hinge = np.maximum(0, 1 - (2 * y - 1) * model.scores(X)[:, 0])
    return c * hinge.sum() + np.sum(model.linear.weights**2) / 2


def test_six_points(api):
    points = [(1, 2), (5, 8), (1.5, 1.8), (8, 8), (1, 0.6), (9, 11)]
    table = frame(points, [0, 1, 0, 1, 0, 1])
    model = api.train(table, target="y", algorithm=svm(kernel="linear", c=1))
    answer = api.predict(model, [[10.58, 10.76], [0.58, 0.76]])
    assert answer["predictions"] == [1, 0]
    assert 0.5 < answer["probabilities"][0][1] < 1


def test_heart_matches_libsvm(api, shared):
    algorithm = svm(kernel="gaussian", c=1, sigma=(2 * 0.07) ** -0.5)
    heart = shared / "tables/heart_scale"
    model = api.train(heart, target="label", algorithm=algorithm, **AS_PUBLISHED)
    assert model["metrics"]["train"]["accuracy"] == pytest.approx(234 / 270)
    assert model["summary"]["support_vectors"] == 130
    assert model["summary"]["dual_objective"] == pytest.approx(-101.85506, abs=1e-4)
    assert model["summary"]["intercept"] == pytest.approx(-0.426412, abs=1e-3)


def test_course_linear_boundary(api, shared):
    dataset = api.upload(shared / "course/ex6data1.mat")
    soft, hard = (
        api.train(dataset, target="y", algorithm=svm(c=c), **AS_PUBLISHED) for c in (1, 100)
    )
    found = [*soft["summary"]["coefficients"].values(), soft["summary"]["intercept"]]
    assert found == pytest.approx([1.4066729, 2.133203, -10.345005], rel=1e-3)
    assert soft["metrics"]["train"]["accuracy"] == pytest.approx(50 / 51)
    assert hard["metrics"]["train"]["accuracy"] == 1


def test_course_gaussian_kernel(api, shared):
    gaussian = Similarity("gaussian", 1 / (2 * 2**2), 1)
    value = gaussian.between(np.array([[1.0, 2, 1]]), gaussian.points(np.array([[0.0, 4, -1]])))
    assert value[0, 0] == pytest.approx(0.324652, abs=1e-6)
    request = {"target": "y", "algorithm": svm(kernel="gaussian", sigma=0.1), **AS_PUBLISHED}
    model = api.train(shared / "course/ex6data2.mat", **request)
    assert model["metrics"]["train"]["accuracy"] == pytest.approx(0.98957126)
    third = scipy.io.loadmat(shared / "course/ex6data3.mat")
    model = api.train(shared / "course/ex6data3.mat", **request)
    assert np.mean(api.predict(model, third["Xval"])["predictions"] == third["yval"][:, 0]) == 0.965


def test_course_spam_filter(api, shared):
    course = shared / "course"
    model = api.train(course / "spamTrain.mat", target="y", algorithm=svm(c=0.1), **AS_PUBLISHED)
    assert model["metrics"]["train"]["accuracy"] == pytest.approx(0.998, abs=5e-4)
    test = api.upload(course / "spamTest.mat", variables="X:Xtest,y:ytest")
    scored = api.result("evaluate", model=model["name"], dataset=test["id"], importance=False)
    assert scored["metrics"]["accuracy"] == pytest.approx(0.989)
    words = (course / "vocab.txt").read_text().split()[1::2]
    weights = np.array([model["summary"]["coefficients"].get(f"X[{at}]", 0) for at in range(1899)])
    top = " ".join(words[at] for at in np.argsort(-weights)[:8])
    assert top == "our click remov guarante visit basenumb dollar will"


@pytest.mark.parametrize("kernel", ["linear", "gaussian"])
@pytest.mark.parametrize("loader", [load_breast_cancer, load_digits])
def test_defaults_do_as_well_as_scikit_learn_on_held_out_rows(api, loader, kernel):
    train, test = standard_split(frame(*loader(return_X_y=True)))
    request = {"algorithm": svm(kernel=kernel), "validation": {"method": "none"}}
    model = api.train(train, target="y", **request)
    peer = OneVsRestClassifier(SVC(kernel="rbf" if kernel == "gaussian" else kernel))
    peer = make_pipeline(StandardScaler(), peer).fit(train.drop(columns="y"), train.y)
    assert accuracy(api, model, test, "y") >= peer.score(test.drop(columns="y"), test.y) - 0.01
    answer = api.predict(model, test)
    likeliest = np.take(answer["classes"], np.argmax(answer["probabilities"], axis=1))
    assert likeliest.tolist() == answer["predictions"]


def test_string_kernel_is_the_normalised_spectrum_kernel(api):
    random = np.random.default_rng(0)
    strands = ["".join(random.choice(list("ACGT"), 30)) for _ in range(150)]
    table = pd.DataFrame({"strand": strands, "y": [int("GAT" in each) for each in strands]})
    request = {"algorithm": svm(kernel="string", degree=3, c=100), "validation": {"method": "none"}}
    model = api.train(table, target="y", features=["strand"], **request)
    runs = TfidfVectorizer(analyzer="char", ngram_range=(1, 3), use_idf=False)
    peer = SVC(kernel="linear", C=100, tol=1e-7).fit(runs.fit_transform(strands).toarray(), table.y)
    weights = model["summary"]["coefficients"]
    assert max(weights, key=weights.get) == "strand:GAT"
    found = [weights[f"strand:{run.upper()}"] for run in runs.get_feature_names_out()]
    assert found == pytest.approx(peer.coef_[0], abs=0.02)


def test_string_kernel_filters_spam(api, shared):
    train, test = standard_split(sms_messages(shared))
    request = {"algorithm": svm(kernel="string"), "validation": {"method": "none"}}
    assert accuracy(api, api.train(train, target="label", **request), test, "label") >= 0.98


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"sigma": 1}, "linear kernel has no sigma"),
        ({"kernel": "gaussian", "degree": 2}, "has no degree"),
        ({"kernel": "gaussian", "solver": "sgd"}, "cannot fit the gaussian"),
        ({"learning_rate": 0.1}, "learning_rate"),
        ({"kernel": "string"}, "needs a text column"),
    ],
)
def test_unsuitable_settings_are_refused_at_once(api, settings, words):
    dataset = api.upload(frame(*overlapping_classes(20, 2)))
    request = {"dataset": dataset["id"], "model": "no", "target": "y", "algorithm": svm(**settings)}
    assert words in refusal(api.post("/v1/jobs/train", json=request))


def test_unsuitable_features_are_refused_with_a_remedy_that_works(api):
    dataset = api.upload(frame(*overlapping_classes(60, 2)))
    request = {"model": "amounts", "target": "y"}
    job = api.job("train", dataset=dataset["id"], algorithm=svm(kernel="chi_square"), **request)
    assert job["error"]["status"] == 422
    assert '"range"' in job["error"]["detail"]
    api.train(dataset, algorithm=svm(kernel="chi_square"), prepare={"scale": "range"}, **request)
    assert ok(api.get("/v1/models/amounts"))["metrics"]["train"]["accuracy"] > 0.6


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("kernel", REFERENCE_KERNELS)
def test_scores_agree_with_libsvm(kernel, form):
    X, y = overlapping_classes(260, 6)
    X, new, y = np.maximum(X[:200], 0), np.maximum(X[200:], 0), y[:200]
    weights = np.random.default_rng(0).uniform(0.5, 2, 200)
    width = {} if kernel in ("linear", "histogram_intersection") else {"sigma": 2}
    model = load(Svm, dump(fit(form(X), y, weights, kernel=kernel, tolerance=1e-6, **width)))
    similarity = REFERENCE_KERNELS[kernel]
    peer = SVC(kernel="precomputed", tol=1e-7).fit(similarity(X, X), y, weights)
    wanted = peer.decision_function(similarity(new, X))
    assert model.scores(form(new))[:, 0] == pytest.approx(wanted, abs=1e-3)


@pytest.mark.parametrize(("count", "classes"), [(1500, 3), (3000, 2)])
def test_working_sets_reach_the_same_optimum_with_and_without_the_kernel_matrix(count, classes):
    X, y = overlapping_classes(count, 8, classes)
    model = fit(X, y, kernel="gaussian", sigma=2, c=3)
    wanted = OneVsRestClassifier(SVC(gamma=0.125, C=3)).fit(X, y).decision_function(X[:300])
    assert model.scores(X[:300]) == pytest.approx(wanted.reshape(300, -1), abs=0.01)


@pytest.mark.parametrize(
    ("count", "width", "filled", "c"),
    [
        (20_000, 5, 1, 1),
        (100, 2000, 1, 1),
        (1200, 320, 1, 10),
        (500, 3000, 0.01, 1),
        (400, 4, 1, 1e6),
    ],
)
def test_linear_solvers_close_the_duality_gap(count, width, filled, c):
    X, y = overlapping_classes(count, width)
    X *= np.random.default_rng(1).random(X.shape) < filled
    run = Run()
    model = fit(X, y, run=run, c=c, tolerance=1e-5)
    assert primal_cost(model, X, y, c) == pytest.approx(-model.dual_objective, rel=5e-3)
    assert not run.notes


def test_wide_sparse_weights_agree_with_libsvm():
    X, y = overlapping_classes(300, 1500)
    X *= np.random.default_rng(1).random(X.shape) < 0.02
    y[:100] = 0
    model = fit(scipy.sparse.csr_array(X), y, c=0.05, tolerance=1e-7)
    peer = SVC(kernel="linear", C=0.05, tol=1e-8).fit(X, y)
    assert model.linear.weights[:, 0] == pytest.approx(peer.coef_[0], abs=1e-5)
    assert model.linear.intercepts == pytest.approx(peer.intercept_, abs=1e-5)


def test_unscaled_features_do_not_stall_the_linear_solver():
    X, y = load_breast_cancer(return_X_y=True)
    model = fit(X, y, c=100)
    assert primal_cost(model, X, y, 100) == pytest.approx(-model.dual_objective, rel=1e-5)


def test_sgd_nears_the_optimum():
    X, y = overlapping_classes(2000, 10)
    best = -fit(X, y).dual_objective
    assert best <= primal_cost(fit(X, y, solver="sgd"), X, y, 1) < 1.02 * best


@pytest.mark.parametrize("kernel", ["linear", "gaussian"])
def test_an_offset_and_the_choice_of_positive_class_change_nothing(kernel):
    X, y = overlapping_classes(150, 3)
    params = SvmParams(kernel=kernel, tolerance=1e-6)
    moved = Svm.fit(labelled(X + 1e9, y, positive=0), params, Run()).predict(X + 1e9)
    plain = Svm.fit(labelled(X, y), params, Run()).predict(X)
    assert moved.probabilities == pytest.approx(plain.probabilities, abs=0.02)


def test_probabilities_come_from_held_out_rows():
    """This machine is right on every training row, though the labels are noise."""
    random = np.random.default_rng(0)
    X, y = random.normal(size=(1200, 10)), random.integers(2, size=1200)
    model = fit(X[:600], y[:600], kernel="gaussian", c=1000)
    assert (model.predict(X[:600]).values == y[:600]).all()
    assert log_loss(y[600:], model.predict(X[600:]).probabilities) < 0.71


@pytest.mark.parametrize("kernel", ["linear", "gaussian"])
def test_rare_classes_get_small_probabilities_and_the_best_score_still_wins(shared, kernel):
    wine = pd.read_csv(shared / "tables/winequality-red.csv", sep=";")
    y = wine.pop("quality").to_numpy() - 3
    X = np.ascontiguousarray(StandardScaler().fit_transform(wine))
    (train, test), (train_y, test_y) = standard_split(X), standard_split(y)
    model = fit(train, train_y, kernel=kernel)
    answer, shares = model.predict(test), np.bincount(train_y) / len(train_y)
    assert -np.log(answer.probabilities[np.arange(len(test)), test_y] / shares[test_y]).mean() < 0
    assert answer.probabilities.mean(axis=0) == pytest.approx(shares, abs=0.05)
    assert (answer.values == model.scores(test).argmax(axis=1)).all()


@given(
    st.lists(
        st.tuples(st.integers(-2, 2), st.integers(0, 3), st.integers(0, 2)), min_size=1, max_size=12
    ),
    st.sampled_from(["linear", "gaussian", "polynomial"]),
    st.sampled_from([1e-6, 1, 1e6]),
)
def test_tiny_and_degenerate_tables_give_probabilities(rows, kernel, c):
    table = np.array(rows, float)
    X = table[:, :2].copy()
    answer = fit(X, table[:, 2], kernel=kernel, c=c, max_iterations=50).predict(
        np.vstack([X, X * 1e200])
    )
    assert answer.probabilities.sum(axis=1) == pytest.approx(1)


def test_numbers_too_large_to_square_are_refused_by_name():
    X, y = overlapping_classes(20, 2)
    with pytest.raises(InvalidInput, match="column_2"):
        fit(X * [1, 1e300], y, kernel="gaussian")


def test_a_hopeless_fit_on_six_rows_ends_with_a_note():
    X = np.array([[1.0], [2], [3], [4], [5], [6]])
    run = Run()
    fit(X * 30, np.arange(6) % 2, run=run, kernel="polynomial", degree=3, sigma=0.1, c=1e9)
    assert "short of its optimum" in run.notes[0]


class Cancelled(Exception):
    pass


def test_memory_is_bounded_at_100_000_rows_and_the_fit_can_be_cancelled():
    X, y = overlapping_classes(100_000, 4)
    fit(X[:50], y[:50], kernel="gaussian")
    reports = []

    def cancel_soon(progress, cost):
        reports.append(progress)
        if len(reports) == 12:
            raise Cancelled

    tracemalloc.start()
    try:
        with pytest.raises(Cancelled):
            fit(X, y, run=Run(listener=cancel_soon), kernel="gaussian")
        assert tracemalloc.get_traced_memory()[1] < 60e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "table", [load_iris(return_X_y=True), make_blobs(600, centers=8, random_state=3)]
)
def test_a_class_between_others_is_found_as_by_one_machine_for_each_pair(api, table):
    train, test = standard_split(frame(*table))
    model = api.train(train, target="y", algorithm=svm(), validation={"method": "none"})
    peer = make_pipeline(StandardScaler(), SVC(kernel="linear"))
    peer.fit(train.drop(columns="y"), train.y)
    assert accuracy(api, model, test, "y") >= peer.score(test.drop(columns="y"), test.y) - 0.02


def test_more_classes_than_features_are_fitted_jointly_beyond_the_usual_size():
    X, y = make_blobs(1500, 10, centers=46, cluster_std=5, random_state=0)
    X /= X.std(axis=0)
    peer = SVC(kernel="linear").fit(X[:1000], y[:1000])
    right = fit(X[:1000], y[:1000]).predict(X[1000:]).values == y[1000:]
    assert right.mean() >= peer.score(X[1000:], y[1000:]) - 0.03


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(("count", "c", "scale"), [(300, 1, 1), (60, 1e4, 1), (3000, 0.1, 1000)])
def test_the_joint_fit_closes_the_duality_gap(count, c, scale, form):
    X, y = overlapping_classes(count, 4, 5)
    X[:, 0] *= scale
    run = Run()
    model = fit(form(X), y, run=run, c=c)
    scores = model.scores(X)
    hinge = np.maximum(0, 1 + scores - scores[np.arange(count), y.astype(int)][:, None])
    primal = c * (hinge.sum() - count) + np.sum(model.linear.weights**2) / 2
    assert primal == pytest.approx(-model.dual_objective, rel=1e-5)
    assert not run.notes


@pytest.mark.parametrize(
    ("c", "sigma", "unit"), [(1, 2, 1), (3, 2, 1e-40), (1, 0.01, 1), (1e4, 4, 1)]
)
def test_float32_similarities_leave_every_margin_within_the_tolerance(c, sigma, unit):
    X, y = overlapping_classes(900, 5)
    model = fit(X * unit, y, kernel="gaussian", sigma=sigma * unit, c=c, max_iterations=10_000)
    expansion = model.expansion
    free = np.abs(expansion.coefficients[:, 0]) < c
    margins = np.abs(model.scores(expansion.vectors[free] + expansion.centre))
    assert margins == pytest.approx(1, abs=SvmParams().tolerance)
