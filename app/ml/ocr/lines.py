"""Reading along one track: the splitter proposes cuts, and the recogniser chooses among them."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean, median_low
from typing import NamedTuple

import numpy as np

from app.arrays import Integers, Matrix, Matrix32, Vector
from app.ml.ocr.alignment import Aligned, corrected
from app.ml.ocr.features import Gradients
from app.ml.ocr.language import Prior, symbols_of
from app.ml.ocr.layout import Word
from app.ml.ocr.networks import Network
from app.ml.ocr.recognition import recognise
from app.ml.ocr.search import best_path
from app.ml.ocr.segmentation import CELL_MARGIN, Lattice, cells_of, find_cuts
from app.ml.ocr.strips import Track, boxes_between, enclosing, strip_of
from app.ml.ocr.wordlist import Spelling, WordList

# In nats: a listed word replaces a free reading that is no more than this ahead of it.
_LISTED_ADVANTAGE = 9.0
# A reading with a character less sure than this is tried again in other ways.
_SURE = 0.8
_CLEAR_POLARITY = 0.6
# The aligner's usual mistake is to take small letters for capitals. This correction undoes it.
_SECOND_LOOK = np.array([[-1.5, 0.18, 0.0, 0.08]])
# Among this many gaps, a space must also stand out from the usual one.
_MANY_GAPS, _STANDING_OUT = 4, 2.5
_NEVER = -500.0  # yet its exponential is not 0


class Look(NamedTuple):
    """What the stages make of one strip."""

    track: Track
    sign: int  # -1 for light text
    lattice: Lattice
    scores: Matrix  # log probabilities by segment and class, the last being nothing to read
    path: Integers  # the best reading: rows of a segment and its class
    sure: bool
    merit: float


class LineReader:
    def __init__(
        self,
        alphabet: str,
        words: Sequence[str],
        splitter: Network,
        recogniser: Network,
        prior: Prior,
    ) -> None:
        self.alphabet, self.splitter, self.recogniser = alphabet, splitter, recogniser
        self.prior, self.symbols = prior, symbols_of(alphabet)
        self.spelling = Spelling(alphabet)
        self.word_list = WordList(words, self.spelling) if words else None

    def look(self, pixels: Matrix32, aligned: Aligned, thorough: bool) -> Look:
        """An unsure reading competes with the other polarity and, if `thorough`, a larger size."""
        best = self._look_once(pixels, aligned.track, aligned.sign)
        if abs(aligned.darkness) < _CLEAR_POLARITY and not best.sure:
            best = _better(best, self._look_once(pixels, aligned.track, -aligned.sign))
        if thorough and not best.sure:
            track = corrected(aligned.track, _SECOND_LOOK)
            best = _better(best, self._look_once(pixels, track, best.sign))
        return best

    def words(self, look: Look, shape: tuple[int, ...]) -> list[Word]:
        if not len(look.path):
            return []
        lattice, segments = look.lattice, look.path[:, 0]
        # The first and last cut of the gap before each character, and of that after the last.
        firsts = [0, *lattice.ends[segments].tolist()]
        lasts = [*lattice.starts[segments].tolist(), len(lattice.cuts) - 1]
        spaced = lattice.spaces.tolist()
        gaps = [fmean(spaced[first : last + 1]) for first, last in zip(firsts, lasts, strict=True)]
        spaces = _spaces(gaps[1:-1], self.prior.space)
        words, spans = [], lattice.spans
        for before, after in pairwise([0, *spaces, len(segments)]):
            path = self._listed(look, look.path[before:after], firsts[before], lasts[after])
            text, confidence = self._spelled(look, path)
            boxes = boxes_between(look.track, _without_margins(spans[path[:, 0]]), text, shape)
            words.append(Word(text, enclosing(boxes), confidence, 0, boxes))
        return words

    def read_cut(self, pixels: Matrix32, aligned: Aligned, ink: Matrix) -> tuple[str, float]:
        """The text and its confidence, given each character's first and last column."""
        track, sign = aligned.track, aligned.sign
        gradients = Gradients(strip_of(pixels, track) * np.float32(sign))
        scores = recognise(self.recogniser, gradients, cells_of(ink).clip(0, len(track) - 1))
        scores[:, -1] = _NEVER
        order, zeros = np.arange(len(ink)), np.zeros(len(ink) + 1)
        look = self._decode(track, sign, Lattice(zeros, zeros, order, order + 1, zeros[1:]), scores)
        return self._spelled(look, self._listed(look, look.path, 0, len(ink)))

    def _look_once(self, pixels: Matrix32, track: Track, sign: int) -> Look:
        gradients = Gradients(strip_of(pixels, track) * np.float32(sign))
        lattice = find_cuts(self.splitter, gradients)
        scores = recognise(self.recogniser, gradients, lattice.spans)
        return self._decode(track, sign, lattice, scores)

    def _decode(self, track: Track, sign: int, lattice: Lattice, scores: Matrix) -> Look:
        total, path = best_path(
            lattice.starts,
            lattice.ends,
            scores + lattice.scores[:, None],
            lattice.spaces > self.prior.space,
            self.symbols,
            self.prior.kinds,
            self.prior.letters,
        )
        sureness = self._sureness(scores, path).tolist()
        sure = min(sureness, default=0.0) >= _SURE
        return Look(track, sign, lattice, scores, path, sure, total + sum(sureness))

    def _sureness(self, scores: Matrix, path: Integers) -> Vector:
        """Each character's probability, in either case."""
        cases = self.spelling.alike[path[:, 1]]
        sureness: Vector = np.vecdot(np.exp(scores[path[:, 0]]), cases)
        return sureness

    def _listed(self, look: Look, path: Integers, first_cut: int, last_cut: int) -> Integers:
        """The listed word between two cuts, if it is nearly as good as the free reading."""
        if self.word_list is None:
            return path
        lattice = look.lattice
        inside = np.flatnonzero((lattice.starts >= first_cut) & (lattice.ends <= last_cut))
        starts, ends = lattice.starts[inside], lattice.ends[inside]
        scores = look.scores[inside] + lattice.scores[inside, None]
        free = np.full(last_cut + 1, -np.inf)
        free[first_cut] = 0.0
        for start, end, best in zip(starts, ends, scores.max(axis=1), strict=True):
            free[end] = max(free[end], free[start] + best)
        listed = self.word_list.match(starts, ends, scores, free[-1] - _LISTED_ADVANTAGE)
        if listed is None:
            return path
        listed[:, 0] = inside[listed[:, 0]]
        folded = self.spelling.folded
        return path if np.array_equal(folded[listed[:, 1]], folded[path[:, 1]]) else listed

    def _spelled(self, look: Look, path: Integers) -> tuple[str, float]:
        """The text, and the geometric mean of its characters' probabilities."""
        confidence = np.exp(np.log(self._sureness(look.scores, path)).sum() / len(path))
        return "".join(self.alphabet[label] for label in path[:, 1]), min(float(confidence), 1.0)


def _spaces(gaps: list[float], least: float) -> list[int]:
    """The characters that start words, given the probability of a space after each."""
    if len(gaps) >= _MANY_GAPS:
        least = max(least, min(_STANDING_OUT * median_low(gaps), _SURE))
    return [place for place, gap in enumerate(gaps, start=1) if gap > least]


def _without_margins(cells: Matrix) -> Matrix:
    """A word's outer cuts stand off from its ink."""
    margins = np.minimum(CELL_MARGIN - 1, (cells[:, 1] - cells[:, 0]) / 4)
    cells[0, 0] += margins[0]
    cells[-1, 1] -= margins[-1]
    return cells


def _better(one: Look, other: Look) -> Look:
    return other if other.merit > one.merit else one
