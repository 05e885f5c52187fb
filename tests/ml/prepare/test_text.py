import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

from app.ml.estimator import Needs
from app.ml.prepare.tokens import tokens, with_pairs
from tests.support.preparing import Prepared, table_with

TEXTS = ["the cats sat on the mat", "a dog ran", "the dog and the cat", "running dogs run", "..."]


def messages():
    return table_with("m:text", m=TEXTS)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Discounted DISCOUNTS, don’t!", "discount|discount|dont"),
        ("see https://a.example/x?y=1 or bo@mail.example", "see|<url>|or|<email>"),
        ("£1,500 call 0906170146", "<currency>|<number>|call|<long number>"),
        ('<a href="http://a.example">win</a> 1 < 2', "<url>|win|<number>|<number>"),
        ("ПРИВЕТ, Straße ＷＩＮ", "привет|strass|win"),
        ("नमस्ते दुनिया", "नमस्ते|दुनिया"),
        ("免费领", "免|费|领|免费|费领"),
    ],
)
def test_tokens(text, expected):
    assert tokens(text) == expected.split("|")


@given(st.text(), st.text())
def test_words_are_never_empty_and_never_cross_a_line(left, right):
    left = left.replace("<", "")
    assert tokens(f"{left}\n{right}") == tokens(left) + tokens(right)
    assert all(tokens(left))


@pytest.mark.parametrize(
    ("text", "oracle"),
    [
        ({}, TfidfVectorizer(analyzer=tokens)),
        ({"weights": "count", "min_count": 2}, CountVectorizer(analyzer=tokens, min_df=2)),
        (
            {"weights": "binary", "pairs": True},
            CountVectorizer(analyzer=lambda text: with_pairs(tokens(text)), binary=True),
        ),
    ],
)
def test_weights_agree_with_scikit_learn(text, oracle):
    prepared = Prepared(messages(), text=text)
    np.testing.assert_allclose(prepared.X, oracle.fit_transform(TEXTS).toarray())
    assert prepared.names == [f"m:{word}" for word in oracle.get_feature_names_out()]
    assert not any(prepared.row(m=None).values())


def test_hashing_counts_new_words_and_names_buckets_by_known_ones():
    prepared = Prepared(messages(), text={"hash_buckets": 4096, "weights": "count"})
    row = prepared.row(m="dogs dog zebra")
    assert (len(row), row["m:dog"], sum(row.values())) == (4096, 2, 3)


def test_substrings_give_the_normalised_spectrum_kernel():
    oracle = TfidfVectorizer(analyzer="char", ngram_range=(1, 3), use_idf=False)
    expected = oracle.fit_transform(TEXTS).toarray()
    for table in (messages(), table_with("m:category", m=TEXTS)):
        X = Prepared(table, Needs(substrings=3)).X
        np.testing.assert_allclose(X @ X.T, expected @ expected.T)
