"""A trained reader, and how its stages work together."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from app.arrays import Array, Integers, Matrix, Matrix32
from app.ml.ocr import alignment, detection, recognition, segmentation
from app.ml.ocr.features import Gradients
from app.ml.ocr.language import Prior, symbols_of
from app.ml.ocr.layout import Reading, Word, in_reading_order, joined
from app.ml.ocr.networks import Network
from app.ml.ocr.search import best_path
from app.ml.ocr.segmentation import Lattice
from app.ml.ocr.strips import Box, Track, box_track, boxes_between, column_of, enclosing, strip_of
from app.ml.ocr.wordlist import Spelling, WordList
from app.ml.stored import Stored
from app.ml.threads import parallel

LONGEST_ALPHABET = 200
# In nats: a listed word replaces a free reading that is no more than this ahead of it.
_LISTED_ADVANTAGE = 9.0
# A reading with a character less sure than this is tried again in other ways.
_SURE = 0.8
_CLEAR_POLARITY = 0.6
# Corrections to the aligner's track, as alignment.corrected takes them.
_SECOND_LOOKS = np.array([[0.0, 0.1, 0.0, 0.18], [0.0, -0.08, 0.0, -0.18]])
_LEAST_PRESENCE = 0.6


class Look(NamedTuple):
    """What the stages make of one strip."""

    track: Track
    sign: int  # -1 for light text
    lattice: Lattice
    scores: Matrix  # log probabilities by segment and class, the last being nothing to read
    path: Integers  # the best reading: rows of a segment and its class
    sureness: Array  # of each of its characters, in either case
    merit: float


@dataclass(frozen=True, eq=False)
class Reader(Stored):
    alphabet: str
    words: list[str]
    detector: Network
    aligner: Network
    splitter: Network
    recogniser: Network
    prior: Prior
    rounds: int
    report: dict[str, Any]  # how training went

    def read(self, image: Array) -> Reading:
        """Find the text in a grey photo and read it."""
        regions, heat = detection.detect(self.detector, image)
        pixels = _pixels(image)

        def read_region(region: detection.Region) -> list[Word]:
            aligned = alignment.align(self.aligner, pixels, region.track)
            if aligned.presence < _LEAST_PRESENCE:
                return []
            return self._words(self.look(pixels, aligned, thorough=False), image.shape)

        lines = list(parallel(read_region, regions))
        return Reading(in_reading_order(lines), heat, [region.box for region in regions])

    def read_line(self, image: Array) -> Reading:
        """Read an image that is cropped to one line."""
        box = (0, 0, image.shape[1], image.shape[0])
        pixels = _pixels(image)
        look = self.look(pixels, alignment.align(self.aligner, pixels, box_track(box)))
        return Reading(self._words(look, image.shape), None, [box])

    def read_boxes(self, image: Array, boxes: list[Box]) -> list[Word]:
        """Read one word in each box, in place of detection."""
        words = []
        for box in boxes:
            crop, left, top = _around(image, box)
            found = self.read_line(crop).words if crop.size else []
            words.append(joined(found, box, left, top))
        return words

    def read_characters(self, image: Array, boxes: list[Box]) -> Word:
        """Read one character in each box of a word, in place of detection and segmentation."""
        whole = enclosing(boxes)
        crop, left, top = _around(image, whole)
        if not crop.size:
            return Word("", whole, 0.0, 0, boxes)
        pixels = _pixels(crop)
        track, darkness, _ = alignment.align(
            self.aligner, pixels, box_track((0, 0, *crop.shape[::-1]))
        )
        ink = np.array(
            [
                [
                    column_of(track, side - left - 0.5, y - top + height / 2)
                    for side in (x, x + width)
                ]
                for x, y, width, height in boxes
            ],
            np.float64,
        )
        spans = segmentation.cells_of(ink).clip(0, len(track) - 1)
        gradients = Gradients(strip_of(pixels, track) * np.float32(1 if darkness > 0 else -1))
        scores = recognition.recognise(self.recogniser, gradients, spans)[:, :-1]
        scores[:, -1] = -1e3
        order, zeros = np.arange(len(boxes)), np.zeros(len(boxes) + 1)
        look = self._decode(track, 1, Lattice(zeros, zeros, order, order + 1, zeros[1:]), scores)
        path = self._listed(look, look.path, 0, len(boxes))
        text, confidence = self._spelled(look, path)
        return Word(text, whole, confidence, 0, boxes)

    def look(self, pixels: Matrix32, aligned: alignment.Aligned, thorough: bool = True) -> Look:
        """The best reading along a track. An unsure one competes with other polarity and sizes."""
        sign = 1 if aligned.darkness > 0 else -1
        best = self._look_once(pixels, aligned.track, sign)
        if abs(aligned.darkness) < _CLEAR_POLARITY and _unsure(best):
            best = _better(best, self._look_once(pixels, aligned.track, -sign))
        for correction in _SECOND_LOOKS if thorough else ():
            if _unsure(best):
                track = alignment.corrected(aligned.track, correction[None])
                best = _better(best, self._look_once(pixels, track, best.sign))
        return best

    def summary(self) -> dict[str, Any]:
        networks = {
            "detector": self.detector,
            "aligner": self.aligner,
            "splitter": self.splitter,
            "recogniser": self.recogniser,
        }
        return {
            **self.report,
            "alphabet": self.alphabet,
            "listed_words": len(self.words),
            "rounds": self.rounds,
            "layers": {name: network.sizes for name, network in networks.items()},
        }

    def sound(self) -> bool:
        """Whether a reader from outside is safe to run."""
        classes = len(self.alphabet) + recognition.EXTRA_CLASSES
        return (
            0 < len(self.alphabet) <= LONGEST_ALPHABET
            and self.detector.fits(detection.INPUTS, detection.OUTPUTS)
            and self.aligner.fits(alignment.INPUTS, alignment.OUTPUTS)
            and self.splitter.fits(segmentation.INPUTS, segmentation.OUTPUTS)
            and self.recogniser.fits(recognition.INPUTS, classes)
            and self.prior.sound()
        )

    @cached_property
    def spelling(self) -> Spelling:
        return Spelling(self.alphabet)

    @cached_property
    def _word_list(self) -> WordList:
        return WordList(self.words, self.spelling)

    @cached_property
    def _symbols(self) -> Integers:
        return symbols_of(self.alphabet)

    def _look_once(self, pixels: Matrix32, track: Track, sign: int) -> Look:
        gradients = Gradients(strip_of(pixels, track) * np.float32(sign))
        lattice = segmentation.find_cuts(self.splitter, gradients)
        scores = recognition.recognise(self.recogniser, gradients, lattice.spans)[:, :-1]
        return self._decode(track, sign, lattice, scores)

    def _decode(self, track: Track, sign: int, lattice: Lattice, scores: Matrix) -> Look:
        total, path = best_path(
            lattice.starts,
            lattice.ends,
            scores + lattice.scores[:, None],
            lattice.spaces > 0.5,
            self._symbols,
            self.prior.kinds,
            self.prior.letters,
        )
        sureness = self._sureness(scores, path)
        return Look(track, sign, lattice, scores, path, sureness, total + float(sureness.sum()))

    def _sureness(self, scores: Matrix, path: Integers) -> Array:
        sureness: Array = (np.exp(scores[path[:, 0]]) * self.spelling.alike[path[:, 1]]).sum(axis=1)
        return sureness.clip(max=1.0)

    def _words(self, look: Look, shape: tuple[int, ...]) -> list[Word]:
        if not len(look.path):
            return []
        lattice, segments = look.lattice, look.path[:, 0]
        starts, ends = lattice.starts[segments], lattice.ends[segments]
        gaps = [
            lattice.spaces[end : start + 1].mean()
            for end, start in zip(ends, starts[1:], strict=False)
        ]
        firsts = [0, *(np.flatnonzero(np.array(gaps) > 0.5) + 1), len(segments)]
        words, spans = [], lattice.spans
        for first, stop in pairwise(firsts):
            after = ends[first - 1] if first else 0
            before = starts[stop] if stop < len(segments) else len(lattice.cuts) - 1
            path = self._listed(look, look.path[first:stop], after, before)
            boxes = boxes_between(look.track, spans[path[:, 0]], shape)
            text, confidence = self._spelled(look, path)
            words.append(Word(text, enclosing(boxes), confidence, 0, boxes))
        return words

    def _listed(self, look: Look, path: Integers, first_cut: int, last_cut: int) -> Integers:
        """The listed word between two cuts, if it is nearly as good as the free reading."""
        if not self.words:
            return path
        lattice = look.lattice
        inside = np.flatnonzero((lattice.starts >= first_cut) & (lattice.ends <= last_cut))
        starts, ends = lattice.starts[inside], lattice.ends[inside]
        scores = look.scores[inside] + lattice.scores[inside, None]
        free = np.full(last_cut + 1, -np.inf)
        free[first_cut] = 0.0
        for start, end, best in zip(starts, ends, scores.max(axis=1), strict=True):
            free[end] = max(free[end], free[start] + best)
        listed = self._word_list.match(starts, ends, scores, free[-1] - _LISTED_ADVANTAGE)
        if listed is None:
            return path
        listed[:, 0] = inside[listed[:, 0]]
        same = np.array_equal(*(self.spelling.folded[each[:, 1]] for each in (listed, path)))
        return path if same else listed

    def _spelled(self, look: Look, path: Integers) -> tuple[str, float]:
        """The text, and the geometric mean of its characters' probabilities."""
        confidence = np.exp(np.log(self._sureness(look.scores, path)).mean())
        return "".join(self.alphabet[label] for label in path[:, 1]), float(confidence)


def _pixels(image: Array) -> Matrix32:
    return image.astype(np.float32, order="C")


def _around(image: Array, box: Box) -> tuple[Array, int, int]:
    """The box with a small margin, and where that starts."""
    x, y, width, height = box
    margin = height // 8 + 1
    left, top = max(x - margin, 0), max(y - margin, 0)
    return image[top : max(y + height + margin, 0), left : max(x + width + margin, 0)], left, top


def _unsure(look: Look) -> bool:
    return not len(look.path) or look.sureness.min() < _SURE


def _better(one: Look, other: Look) -> Look:
    return other if other.merit > one.merit else one
