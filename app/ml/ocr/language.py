"""What text is likely: strings to train on, and a light prior for the search to read with."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from app.arrays import Array, Integers
from app.ml.ocr.chance import Chance
from app.ml.stored import Stored

EDGE, UPPER, LOWER, DIGIT, SIGN = KINDS = range(5)
_LETTERS = 27  # a to z, after one symbol for everything else
# In nats. Each is small beside what the recogniser says of a clear character.
_MIXED_DIGITS, _RISING_CASE, _FALLING_CASE = 3.5, 4.2, 4.2
_CODE_SHARE = 0.2
_SPELLING_WEIGHT = 0.75
_SMOOTHING = 8.0
_UNIFORM_SHARE = 0.15
# Signs set their words closer than the splitter, which also meets spread letters, expects.
_SPACE_IN_ANY_FONT = 0.15
_LONGEST_DRAWN = 16


def english_words() -> list[str]:
    """The few thousand words of Python's own help pages."""
    from pydoc_data.topics import topics

    return sorted(set(re.findall(r"\b[a-z]{2,12}\b", " ".join(topics.values()))))


def kind_of(character: str) -> int:
    if character.isalpha():
        return LOWER if character.islower() else UPPER
    return DIGIT if character.isdigit() else SIGN


class Writer:
    """Makes up words: some from a vocabulary, the rest at random."""

    def __init__(self, alphabet: str, vocabulary: Sequence[str]) -> None:
        self.alphabet, self.allowed = alphabet, set(alphabet)
        self.vocabulary = [word[:_LONGEST_DRAWN] for word in vocabulary]
        groups = {kind: [each for each in alphabet if kind_of(each) == kind] for kind in KINDS}
        self.signs = groups.pop(SIGN)
        self.groups = [group for group in groups.values() if group] or [self.signs]
        self.groups.append([character for group in self.groups for character in group])

    def words(self, random: Chance) -> list[str]:
        count = random.choice((1, 1, 2, 2, 3))
        if self.vocabulary and random.random() < 0.5:
            case = random.choice((str.upper, str.upper, str.title, str.title, str))
            words = [case(word) for word in random.choices(self.vocabulary, k=count)]
            if self.allowed.issuperset("".join(words)):
                return words
        group = random.choice(self.groups)
        return [self._random_word(group, random) for _ in range(count)]

    def _random_word(self, group: list[str], random: Chance) -> str:
        characters = random.choices(group, k=random.randint(1, 8))
        while self.signs and random.random() < 0.45:
            characters.insert(random.randint(0, len(characters)), random.choice(self.signs))
        return "".join(characters)


@dataclass(frozen=True, eq=False)
class Prior(Stored):
    """Scores for a character given the two before it, by their kinds and by their letters."""

    kinds: Array
    letters: Array
    space: float  # the splitter's probability from which a gap parts words

    @classmethod
    def for_language(cls, words: Sequence[str]) -> Self:
        return cls(_kind_scores(), _SPELLING_WEIGHT * _letter_scores(words), _SPACE_IN_ANY_FONT)

    @classmethod
    def for_codes(cls) -> Self:
        return cls(_CODE_SHARE * _kind_scores(), np.zeros((_LETTERS,) * 3), 0.5)

    def sound(self) -> bool:
        tables = ((self.kinds, len(KINDS)), (self.letters, _LETTERS))
        return all(
            table.dtype == np.float64 and table.shape == (size,) * 3 and np.isfinite(table).all()
            for table, size in tables
        )


def symbols_of(alphabet: str) -> Integers:
    """Each character's kind and letter, and in a last row those of a word's edge."""
    return np.array([*((kind_of(each), _letter_of(each)) for each in alphabet), (EDGE, 0)])


def _letter_of(character: str) -> int:
    return "abcdefghijklmnopqrstuvwxyz".find(character.lower()) + 1


def _kind_scores() -> Array:
    scores = np.zeros((len(KINDS),) * 3)
    scores[:, DIGIT, [UPPER, LOWER]] = scores[:, [UPPER, LOWER], DIGIT] = -_MIXED_DIGITS
    scores[:, LOWER, UPPER] = -_RISING_CASE
    scores[[UPPER, LOWER, DIGIT], UPPER, LOWER] = -_FALLING_CASE
    return scores


def _letter_scores(words: Sequence[str]) -> Array:
    """Interpolated trigrams, less their mean, so that they favour no length of reading."""
    codes = np.array([_letter_of(character) for character in "  " + "  ".join(words)])
    counts = np.zeros((_LETTERS,) * 3)
    np.add.at(counts, (codes[:-2], codes[1:-1], codes[2:]), codes[2:] > 0)
    shares = uniform = np.full(_LETTERS, 1 / (_LETTERS - 1))
    for seen in (counts.sum(axis=(0, 1)), counts.sum(axis=0), counts):
        shares = (seen + _SMOOTHING * shares) / (seen.sum(axis=-1, keepdims=True) + _SMOOTHING)
    scores: Array = np.log((1 - _UNIFORM_SHARE) * shares + _UNIFORM_SHARE * uniform)
    scores -= (scores * counts).sum() / counts.sum()
    scores[:, :, 0] = -1.0
    return scores
