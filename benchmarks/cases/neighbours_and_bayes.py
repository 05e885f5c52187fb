"""k nearest neighbours and naive Bayes: a fit, then probabilities for the held-out rows."""

from functools import partial

from app.ml.algorithms.knn import Knn, KnnParams
from app.ml.algorithms.naive_bayes import NaiveBayes, NaiveBayesParams
from benchmarks.harness import OURS, Case, Contender
from benchmarks.labelled import accuracy, digits, documents, fit, heart, sms, synthetic


def case(name, make_data, estimator, params, make_peer):
    def ours(split):
        return fit(estimator, params, split).predict(split.test_X).probabilities

    def theirs(split):
        return make_peer().fit(split.X, split.y).predict_proba(split.test_X)

    def quality(probabilities, split):
        return accuracy(probabilities.argmax(axis=1), split)

    contenders = {OURS: Contender(ours, quality), "scikit-learn": Contender(theirs, quality)}
    return Case(name, make_data, "accuracy", contenders)


def knn(name, make_data, **settings):
    def make_peer():
        from sklearn.neighbors import KNeighborsClassifier

        return KNeighborsClassifier(**settings)

    return case(f"knn, {name}", make_data, Knn, KnnParams(), make_peer)


def bayes(name, make_data, distribution):
    def make_peer():
        from sklearn.naive_bayes import GaussianNB, MultinomialNB

        return GaussianNB() if distribution == "gaussian" else MultinomialNB()

    params = NaiveBayesParams(distribution=distribution)
    return case(f"naive Bayes, {name}", make_data, NaiveBayes, params, make_peer)


CASES = [
    knn("heart 216 x 13", heart),
    knn("200k x 50, 5k queries", partial(synthetic, 200_000, 50)),
    knn("200k x 4, 5k queries", partial(synthetic, 200_000, 4), n_jobs=-1),
    knn("digits 4k x 784", digits),
    knn("SMS tf-idf", sms),
    bayes("heart 216 x 13", heart, "gaussian"),
    bayes("1M x 50", partial(synthetic, 1_000_000, 50), "gaussian"),
    bayes("SMS tf-idf", sms, "multinomial"),
    bayes("sparse 500k x 50k", partial(documents, 500_000), "multinomial"),
]
