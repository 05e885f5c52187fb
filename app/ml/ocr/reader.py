"""A trained reader, and how its stages work together."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from app.arrays import Array, Matrix32
from app.ml.ocr import alignment, detection, recognition, segmentation
from app.ml.ocr.language import Prior
from app.ml.ocr.layout import Reading, Word, in_reading_order, joined
from app.ml.ocr.lines import LineReader
from app.ml.ocr.networks import Network
from app.ml.ocr.strips import Box, box_track, column_of, enclosing
from app.ml.stored import Stored
from app.ml.threads import parallel

LONGEST_ALPHABET = 200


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

    @cached_property
    def lines(self) -> LineReader:
        return LineReader(self.alphabet, self.words, self.splitter, self.recogniser, self.prior)

    def read(self, image: Array) -> Reading:
        """Find the text in a grey photo and read it."""
        regions, heat = detection.detect(self.detector, image)
        pixels, lines = _pixels(image), self.lines

        def read_region(region: detection.Region) -> list[Word]:
            aligned = alignment.align(self.aligner, pixels, region.track)
            if aligned.presence < alignment.LEAST_PRESENCE:
                return []
            return lines.words(lines.look(pixels, aligned, thorough=False), image.shape)

        words = in_reading_order(list(parallel(read_region, regions)))
        return Reading(words, heat, [region.box for region in regions])

    def read_line(self, image: Array) -> Reading:
        """Read an image that is cropped to one line."""
        look = self.lines.look(*self.aligned_crop(image), thorough=True)
        return Reading(self.lines.words(look, image.shape), None, [_whole(image)])

    def read_boxes(self, image: Array, boxes: list[Box]) -> list[Word]:
        """Read one word in each box, in place of detection."""
        words = []
        for box in boxes:
            crop, left, top = _around(image, box)
            words.append(joined(self.read_line(crop).words if crop.size else [], box, left, top))
        return words

    def read_characters(self, image: Array, boxes: list[Box]) -> Word:
        """Read one character in each box of a word, in place of detection and segmentation."""
        whole = enclosing(boxes)
        crop, left, top = _around(image, whole)
        if not crop.size:
            return Word("", whole, 0.0, 0, boxes)
        pixels, aligned = self.aligned_crop(crop)
        sides = [
            column_of(aligned.track, side - left - 0.5, y - top + height / 2)
            for x, y, width, height in boxes
            for side in (x, x + width)
        ]
        ink = np.array(sides, np.float64).reshape(-1, 2)
        text, confidence = self.lines.read_cut(pixels, aligned, ink)
        return Word(text, whole, confidence, 0, boxes)

    def aligned_crop(self, image: Array) -> tuple[Matrix32, alignment.Aligned]:
        pixels = _pixels(image)
        return pixels, alignment.align(self.aligner, pixels, box_track(_whole(image)))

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


def _pixels(image: Array) -> Matrix32:
    return image.astype(np.float32, order="C")


def _around(image: Array, box: Box) -> tuple[Array, int, int]:
    """The box with a small margin, and where that starts."""
    x, y, width, height = box
    margin = height // 8 + 1
    left, top = max(x - margin, 0), max(y - margin, 0)
    return image[top : max(y + height + margin, 0), left : max(x + width + margin, 0)], left, top


def _whole(image: Array) -> Box:
    return 0, 0, image.shape[1], image.shape[0]
