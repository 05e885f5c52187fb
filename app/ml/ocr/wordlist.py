"""A word list, matched against a lattice whatever the case of its letters."""

from collections.abc import Sequence

import numpy as np

from app.arrays import Integers, Matrix
from app.ml.ocr.search import best_listed

LONGEST_WORD = 64


class Spelling:
    """Gives the cases of a letter one code: the place of the first of them in the alphabet."""

    def __init__(self, alphabet: str) -> None:
        self.codes: dict[str, int] = {}
        for place, character in enumerate(alphabet):
            self.codes.setdefault(character.lower(), place)
        self.folded = np.array([*(self.codes[each.lower()] for each in alphabet), len(alphabet)])
        self.alike = (self.folded[:, None] == self.folded).astype(np.float64)

    def spell(self, word: str) -> tuple[int, ...]:
        """Empty for a word that cannot be read."""
        codes = tuple(self.codes.get(character.lower(), -1) for character in word)
        return () if -1 in codes or len(codes) > LONGEST_WORD else codes

    def in_any_case(self, scores: Matrix) -> Matrix:
        either: Matrix = np.log(np.exp(scores) @ self.alike)
        return either


class WordList:
    def __init__(self, words: Sequence[str], spelling: Spelling) -> None:
        spelled = sorted({spelling.spell(word) for word in words} - {()})
        self.codes = np.array([code for word in spelled for code in word], np.int64)
        self.bounds = np.cumsum([0, *map(len, spelled)])
        self.spelling = spelling

    def match(
        self, starts: Integers, ends: Integers, scores: Matrix, least: float
    ) -> Integers | None:
        """Rows of a segment and its class for the best word, if one scores over `least`."""
        folded = self.spelling.in_any_case(scores)
        word, segments = best_listed(starts, ends, folded, self.codes, self.bounds, least)
        if word < 0:
            return None
        cases = self.spelling.alike[self.codes[self.bounds[word] : self.bounds[word + 1]]]
        return np.column_stack([segments, (np.exp(scores[segments]) * cases).argmax(axis=1)])
