from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import BernoulliNB, CategoricalNB, GaussianNB, MultinomialNB

from app.errors import InvalidInput
from app.ml.algorithms.naive_bayes import NaiveBayes, NaiveBayesParams
from app.ml.run import Run
from tests.support.executors import forgetful
from tests.support.labelled import (
    accuracy,
    labelled,
    overlapping_classes,
    sms_messages,
    standard_split,
)

REQUEST = {"algorithm": {"name": "naive_bayes"}, "validation": {"method": "none"}}
PUBLISHED_SMS_ACCURACY = 0.98473968


def fit(data, **settings):
    return NaiveBayes.fit(data, NaiveBayesParams(**settings), Run())


def test_sms_word_counts_give_the_reference_accuracy(api, shared):
    train, test = standard_split(sms_messages(shared))
    words = CountVectorizer().fit(train.message)

    def as_libsvm(table):
        rows = zip(table.label, words.transform(table.message).sorted_indices(), strict=True)
        return "\n".join(
            f"{int(label == 'spam')} "
            + " ".join(f"{at + 1}:{n}" for at, n in zip(row.indices, row.data, strict=True))
            for label, row in rows
        )

    model = api.train(as_libsvm(train), target="label", **REQUEST)
    held_out = api.upload(as_libsvm(test))
    scored = api.result("evaluate", model=model["name"], dataset=held_out["id"], importance=False)
    assert scored["metrics"]["accuracy"] == pytest.approx(PUBLISHED_SMS_ACCURACY)


def test_sms_text_does_as_well_with_defaults(api, shared):
    train, test = standard_split(sms_messages(shared))
    model = api.train(train, target="label", **REQUEST)
    assert accuracy(api, model, test, "label") >= PUBLISHED_SMS_ACCURACY - 0.005
    assert "message:prize" in model["summary"]["telling_words"]["for"]


def test_each_column_gets_the_distribution_of_its_type(api, shared):
    table = pd.read_csv(shared / "tables/titanic.csv").dropna(subset=["Embarked"])
    table = table.assign(Alone=table.SibSp + table.Parch == 0)
    features = ["Fare", "Embarked", "Alone"]
    model = api.train(table[[*features, "Survived"]], target="Survived", **REQUEST)
    parts = [
        (GaussianNB(), table[["Fare"]]),
        (CategoricalNB(), pd.factorize(table.Embarked)[0][:, None]),
        (BernoulliNB(), table[["Alone"]]),
    ]
    joint = sum(peer.fit(X, table.Survived).predict_joint_log_proba(X) for peer, X in parts)
    wanted = scipy.special.softmax(joint - 2 * parts[1][0].class_log_prior_, axis=1)
    found = api.predict(model, table[features])["probabilities"]
    np.testing.assert_allclose(found, wanted, atol=1e-6)
    fare = model["summary"]["features"]["Fare"]
    assert fare["distribution"] == "gaussian"
    assert list(fare["mean"].values()) == pytest.approx(
        table.groupby("Survived").Fare.mean().tolist()
    )


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(
    ("distribution", "peer"),
    [
        ("gaussian", GaussianNB(var_smoothing=0)),
        ("multinomial", MultinomialNB(alpha=0.5)),
        ("bernoulli", BernoulliNB(alpha=0.5)),
    ],
)
def test_named_distributions_agree_with_scikit_learn_over_shards(distribution, peer, form):
    X, y = overlapping_classes(9000, 6, classes=3)
    X, weights = np.maximum(X, 0), np.random.default_rng(0).uniform(0, 2, 9000)
    data = replace(labelled(form(X), y, weights), executor=forgetful)
    found = fit(data, distribution=distribution, smoothing=0.5).predict(form(X)).probabilities
    np.testing.assert_allclose(found, peer.fit(X, y, weights).predict_proba(X), atol=1e-9)


def test_units_offsets_and_constant_columns_change_nothing():
    X, y = overlapping_classes(5000, 2)
    other = np.column_stack([X * [1e-9, 1e3] + [0, 1.7e12], np.full(5000, 0.1)])
    model = fit(labelled(other, y))
    other[:, 2] = 7
    wanted = fit(labelled(X, y)).predict(X).probabilities
    np.testing.assert_allclose(model.predict(other).probabilities, wanted, atol=1e-4)


def test_a_class_with_one_row_also_claims_values_near_it():
    model = fit(labelled(np.array([[1.0], [2], [3], [20]]), [0, 0, 0, 1]))
    assert model.predict(np.array([[2.5], [18]])).values.tolist() == [0, 1]


@given(
    st.lists(st.tuples(*[st.integers(0, 3)] * 3), min_size=1, max_size=8),
    st.sampled_from([-1, 1e300]),
)
def test_tiny_tables_give_probabilities_for_any_row(rows, factor):
    table = np.array(rows, float)
    X = table[:, :2].copy()
    answer = fit(labelled(X, table[:, 2])).predict(X * factor)
    assert answer.probabilities.sum(axis=1) == pytest.approx(1)
    assert set(answer.values) <= set(table[:, 2])


@pytest.mark.parametrize(
    ("factor", "distribution", "words"),
    [(1e300, "auto", "too large"), (1, "multinomial", "negative")],
)
def test_unsuitable_numbers_are_refused_by_name(factor, distribution, words):
    X, y = overlapping_classes(20, 2)
    with pytest.raises(InvalidInput, match=f"column_1.*{words}"):
        fit(labelled(X * factor, y), distribution=distribution)
