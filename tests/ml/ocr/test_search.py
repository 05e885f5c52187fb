from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.ml.ocr.language import Prior, english_words, symbols_of
from app.ml.ocr.search import best_path
from app.ml.ocr.segmentation import segments_between
from app.ml.ocr.wordlist import Spelling, WordList

ALPHABET = "ab1"
NOTHING = len(ALPHABET)
CUTS = 5
STARTS, ENDS = segments_between(np.arange(CUTS) * 12.0)
QUICK = settings(max_examples=40, deadline=None, derandomize=True)


def random_scores(seed):
    return -np.random.default_rng(seed).uniform(0.1, 4.0, (len(STARTS), NOTHING + 1))


def every_reading(scores, cut=0):
    """Each way from a cut to the last, as its text and its score."""
    if cut == CUTS - 1:
        yield "", 0.0
    for segment, label in product(np.flatnonzero(cut == STARTS), range(NOTHING + 1)):
        for text, score in every_reading(scores, ENDS[segment]):
            yield ALPHABET[label : label + 1] + text, scores[segment, label] + score


def search(starts, ends, scores, alphabet, prior):
    unspaced = np.zeros(ends[-1] + 1, np.bool_)
    symbols = symbols_of(alphabet)
    total, path = best_path(starts, ends, scores, unspaced, symbols, prior.kinds, prior.letters)
    return "".join(alphabet[label] for label in path[:, 1]), total


@QUICK
@given(st.integers(0, 10**6))
def test_without_a_prior_the_beam_finds_the_best_of_all_readings(seed):
    scores, codes = random_scores(seed), Prior.for_codes()
    flat = Prior(0 * codes.kinds, codes.letters, 0.5)
    text, score = max(every_reading(scores), key=lambda reading: reading[1])
    assert search(STARTS, ENDS, scores, ALPHABET, flat) == (text, pytest.approx(score))


@QUICK
@given(
    st.integers(0, 10**6),
    st.lists(st.text(ALPHABET, min_size=1, max_size=6), min_size=1, max_size=12),
    st.floats(-9, -2),
)
def test_the_word_list_gives_the_best_of_all_listed_readings(seed, words, least):
    scores = random_scores(seed)
    listed = [each for each in every_reading(scores) if each[0] in words and each[1] > least]
    path = WordList(words, Spelling(ALPHABET)).match(STARTS, ENDS, scores, least)
    if not listed:
        assert path is None
        return
    assert "".join(ALPHABET[label] for label in path[:, 1]) == max(listed, key=lambda x: x[1])[0]
    assert (ENDS[path[:-1, 0]] <= STARTS[path[1:, 0]]).all()


@pytest.mark.parametrize(
    ("seen", "expected"),
    [
        (["1", "O0", "1"], "101"),
        (["S", "0O", "N"], "SON"),
        (["n", "Oo", "t"], "not"),
        (["N", "0", "T"], "N0T"),
    ],
)
def test_the_prior_settles_look_alikes_and_leaves_clear_characters(seen, expected):
    alphabet = "01NOSTnot"
    scores = np.full((len(seen), len(alphabet) + 1), -20.0)
    for row, candidates in zip(scores, seen, strict=True):
        for rank, character in enumerate(candidates):
            row[alphabet.index(character)] = -0.1 - 0.5 * rank
    order, prior = np.arange(len(seen)), Prior.for_language(english_words())
    assert search(order, order + 1, scores, alphabet, prior)[0] == expected


def test_a_listed_word_takes_the_case_that_was_seen():
    scores = np.log([[0.6, 0.1, 0.1, 0.1, 0.1], [0.4, 0.1, 0.1, 0.3, 0.1]])
    order = np.arange(2)
    path = WordList(["aB"], Spelling("AaBb")).match(order, order + 1, scores, -10.0)
    assert path.tolist() == [[0, 0], [1, 3]]
