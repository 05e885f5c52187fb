"""k nearest neighbours and naive Bayes: a fit, then labels for the held-out rows."""

from functools import partial

import numpy as np

from benchmarks.harness import OURS, Case, Contender
from benchmarks.labelled import clouds, digits, documents, heart, sms
from benchmarks.supervised import INTELEX, in_float32, ours, peer, score

NEIGHBOURS = 5
ANSWERING = {"labels": True, "with_answers": True}


def faiss_vote(split):
    import faiss

    found = faiss.knn(split.test_X, split.X, NEIGHBOURS)[1]
    return np.eye(len(split.classes))[split.y[found]].sum(axis=1).argmax(axis=1)


KNN_PEERS = {
    "scikit-learn": peer("sklearn.neighbors.KNeighbors{}", **ANSWERING),
    "scikit-learn, threaded tree": peer("sklearn.neighbors.KNeighbors{}", n_jobs=-1, **ANSWERING),
    INTELEX: peer("sklearnex.neighbors.KNeighbors{}", start=in_float32, **ANSWERING),
    "faiss": Contender(faiss_vote, score, "faiss", in_float32),
}


def knn(name, make_data, *peers):
    contenders = {OURS: ours("knn", k=NEIGHBOURS, **ANSWERING)}
    contenders |= {who: KNN_PEERS[who] for who in peers}
    return Case(f"knn, {name}", make_data, "accuracy", contenders)


def bayes(name, make_data, distribution):
    contenders = {
        OURS: ours("naive_bayes", distribution=distribution, **ANSWERING),
        "scikit-learn": peer(f"sklearn.naive_bayes.{distribution.title()}NB", **ANSWERING),
    }
    return Case(f"naive Bayes, {name}", make_data, "accuracy", contenders)


CASES = [
    knn("heart 216 x 13", heart, "scikit-learn", "faiss"),
    # Plain scikit-learn is left out of large dense searches, where intelex is well ahead of it.
    knn("200k x 50, 5k queries", partial(clouds, 200_000, 50), INTELEX, "faiss"),
    knn(
        "200k x 4, 5k queries", partial(clouds, 200_000, 4), "scikit-learn, threaded tree", INTELEX
    ),
    knn("digits 4k x 784", digits, INTELEX, "faiss"),
    knn("SMS tf-idf", sms, "scikit-learn"),
    bayes("heart 216 x 13", heart, "gaussian"),
    bayes("1M x 50", partial(clouds, 1_000_000, 50), "gaussian"),
    bayes("SMS tf-idf", sms, "multinomial"),
    bayes("sparse 500k x 50k", partial(documents, 500_000), "multinomial"),
]
