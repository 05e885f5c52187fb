"""Clustering, projection and anomaly detection. Peers get float32 wherever that is faster."""

from contextlib import nullcontext
from functools import partial
from importlib import import_module
from typing import NamedTuple

import numpy as np
import scipy

from app.arrays import dense
from app.ml.algorithms.gaussian_anomaly import GaussianAnomaly, GaussianAnomalyParams
from app.ml.algorithms.hierarchical import Hierarchical, HierarchicalParams
from app.ml.algorithms.ica import Ica, IcaParams
from app.ml.algorithms.kmeans import KMeans, KMeansParams
from app.ml.algorithms.pca import Pca, PcaParams
from app.ml.data import Data
from app.ml.legend import Target
from app.ml.run import Run
from benchmarks.goals import faster, near_limit
from benchmarks.harness import OURS, SHARED_DATA, Case, Contender, as_returned, scaled
from benchmarks.labelled import digit_pixels
from benchmarks.supervised import GRAM_LIMIT, INTELEX

LIBRARIES = {"scikit-learn": "sklearn", INTELEX: "sklearnex"}


class Rows(NamedTuple):
    X: np.ndarray
    sources: np.ndarray | None = None


def in_float32(data):
    return nullcontext(data._replace(X=data.X.astype(np.float32)))


def blobs(count, width, clusters, spread):
    random, count = np.random.default_rng(0), scaled(count)
    centres = spread * random.standard_normal((clusters, width))
    X = random.standard_normal((count, width))
    X += centres[random.integers(clusters, size=count)]
    return Rows(X)


def digits():
    return Rows(digit_pixels()[0])


def bird():
    pixels = scipy.io.loadmat(SHARED_DATA / "course/bird_small.mat")["A"]
    return Rows(np.ascontiguousarray(pixels.reshape(-1, 3) / 255))


def documents(count, width, topics=20, words=40):
    """Word counts in which each topic favours words of its own."""
    random, count = np.random.default_rng(0), scaled(count)
    ranks = (width ** random.random((count, words))).astype(np.int32)
    shifts = random.integers(topics, size=(count, 1)) * (width // topics)
    columns = ((ranks + shifts * (random.random(ranks.shape) < 0.5)) % width).astype(np.int32)
    starts = np.arange(count + 1, dtype=np.int32) * words
    X = scipy.sparse.csr_array((np.ones(ranks.size), columns.ravel(), starts), (count, width))
    X.sum_duplicates()
    return Rows(X)


def mixed_signals(count, width):
    random, count = np.random.default_rng(0), scaled(count)
    sources = random.laplace(size=(count, width))
    sources[:, ::2] = random.uniform(-1, 1, sources[:, ::2].shape)
    return Rows(sources @ random.standard_normal((width, width)), sources)


def fit(estimator, params, data):
    return estimator.fit(Data.from_arrays(data.X, None, Target(params.tasks[0])), params, Run())


def kmeans_case(name, make_data, k, peers, restarts=1, steps=None):
    """With `steps`, all take that many from the first k rows. Otherwise each seeds itself."""

    def ours(data):
        given = {"initial_centroids": dense(data.X[:k]).tolist()} if steps else {}
        limits = {"max_iterations": steps, "tolerance": 0} if steps else {}
        return fit(KMeans, KMeansParams(k=k, restarts=restarts, **given, **limits), data).distortion

    def like_scikit_learn(library, data):
        given = {"init": dense(data.X[:k]), "max_iter": steps, "tol": 0} if steps else {}
        model = import_module(library).KMeans(k, n_init=restarts, random_state=0, **given)
        return model.fit(data.X).inertia_ / data.X.shape[0]

    def faiss(library, data):
        """Left to itself, it trains on a sample. All rows are then assigned, as by the others."""
        given = {"niter": steps, "max_points_per_centroid": len(data.X)} if steps else {}
        model = import_module(library).Kmeans(data.X.shape[1], k, nredo=restarts, **given)
        model.train(data.X, init_centroids=data.X[:k] if steps else None)
        return model.assign(data.X)[0].mean(dtype=float)

    def peer(who):
        library = "faiss" if who == "faiss" else f"{LIBRARIES[who]}.cluster"
        run = partial(faiss if who == "faiss" else like_scikit_learn, library)
        return Contender(run, as_returned, library, in_float32)

    contenders = {OURS: Contender(ours, as_returned)} | {who: peer(who) for who in peers}
    return Case(f"kmeans {name}, k = {k}", make_data, "distortion", contenders)


def hierarchical_case(name, make_data, linkage):
    def peer(data):
        import fastcluster

        narrow = linkage in ("ward", "single") and data.X.shape[1] < 100
        return (fastcluster.linkage_vector if narrow else fastcluster.linkage)(data.X, linkage)

    ours = partial(fit, Hierarchical, HierarchicalParams(linkage=linkage))
    contenders = {
        OURS: Contender(ours, lambda model, data: model.heights.sum()),
        "fastcluster": Contender(peer, lambda tree, data: tree[:, 2].sum(), "fastcluster"),
    }
    return Case(f"{linkage} linkage {name}", make_data, "sum of heights", contenders)


def pca_case(name, make_data, count, solver, peers=("scikit-learn",), with_limit=False):
    def peer(library):
        return Contender(
            lambda data: import_module(library).PCA(count, svd_solver=solver).fit(data.X),
            lambda model, data: model.explained_variance_ratio_.sum(),
            library,
        )

    ours = partial(fit, Pca, PcaParams(components=count))
    contenders = {OURS: Contender(ours, lambda model, data: model.principal.shares.sum())}
    contenders |= {who: peer(f"{LIBRARIES[who]}.decomposition") for who in peers}
    contenders |= GRAM_LIMIT if with_limit else {}
    goals = (near_limit if with_limit else faster(2),)
    return Case(f"pca {name}, {count} components", make_data, "variance kept", contenders, goals)


def worst_match(found, data):
    """The correlation of the true source that was recovered least well."""
    width = found.shape[1]
    return np.abs(np.corrcoef(data.sources.T, found.T)[:width, width:]).max(axis=1).min()


def ica_case(name, make_data):
    def peer(data):
        from sklearn.decomposition import FastICA

        return FastICA(whiten_solver="eigh", random_state=0).fit(data.X)

    contenders = {
        OURS: Contender(
            partial(fit, Ica, IcaParams()),
            lambda model, data: worst_match(model.predict(data.X).values, data),
        ),
        "scikit-learn": Contender(
            peer,
            lambda model, data: worst_match(model.transform(data.X), data),
            "sklearn.decomposition",
            in_float32,
        ),
    }
    return Case(f"ica {name}", make_data, "worst correlation", contenders)


def anomaly_case(name, make_data, covariance):
    def peer(data):
        X = data.X
        if covariance == "diagonal":
            spread = scipy.stats.Covariance.from_diagonal(X.var(axis=0))
        else:
            spread = np.cov(X.T, bias=True)
        return np.quantile(scipy.stats.multivariate_normal(X.mean(axis=0), spread).logpdf(X), 0.01)

    ours = partial(fit, GaussianAnomaly, GaussianAnomalyParams(covariance=covariance))
    contenders = {
        OURS: Contender(ours, lambda model, data: model.log_epsilon),
        "SciPy": Contender(peer, as_returned, "scipy.stats"),
    }
    return Case(f"gaussian_anomaly {name}, {covariance}", make_data, "log_epsilon", contenders)


ALL = [*LIBRARIES, "faiss"]
many_blobs = partial(blobs, 500_000, 32, 64, 2)

CASES = [
    kmeans_case("500k x 32, 20 steps", many_blobs, 64, ALL, steps=20),
    kmeans_case("500k x 32, seeded", many_blobs, 64, ALL),
    kmeans_case("1M x 2, seeded", partial(blobs, 1_000_000, 2, 4, 3), 4, ALL),
    kmeans_case("300 x 2, 10 starts", partial(blobs, 300, 2, 3, 3), 3, ALL, restarts=10),
    kmeans_case("bird's pixels, 10 starts", bird, 16, ALL, restarts=10),
    kmeans_case("5k digits, 10 starts", digits, 10, ALL, restarts=10),
    kmeans_case(
        "sparse 50k x 20k, 10 starts",
        partial(documents, 50_000, 20_000),
        20,
        ["scikit-learn"],
        restarts=10,
    ),
    hierarchical_case("15k x 10", partial(blobs, 15_000, 10, 20, 2), "ward"),
    hierarchical_case("15k x 10", partial(blobs, 15_000, 10, 20, 2), "single"),
    hierarchical_case("8k x 10", partial(blobs, 8_000, 10, 20, 2), "average"),
    hierarchical_case("3k x 300", partial(blobs, 3_000, 300, 20, 0.3), "ward"),
    pca_case(
        "1M x 50",
        partial(blobs, 1_000_000, 50, 10, 2),
        10,
        "covariance_eigh",
        LIBRARIES,
        with_limit=True,
    ),
    pca_case("5k digits", digits, 50, "covariance_eigh", LIBRARIES),
    pca_case("500 x 20k", partial(blobs, 500, 20_000, 20, 0.3), 20, "randomized"),
    pca_case("sparse 50k x 20k", partial(documents, 50_000, 20_000), 20, "arpack"),
    ica_case("500k x 16", partial(mixed_signals, 500_000, 16)),
    ica_case("20k x 3", partial(mixed_signals, 20_000, 3)),
    anomaly_case("500k x 50", partial(blobs, 500_000, 50, 10, 2), "diagonal"),
    anomaly_case("500k x 50", partial(blobs, 500_000, 50, 10, 2), "full"),
]
