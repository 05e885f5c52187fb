"""Samples from photos of words. They come without cuts, so the reader finds those that fit."""

import numpy as np

from app.arrays import Array
from app.ml.ocr import alignment, recognition
from app.ml.ocr.chance import Chance
from app.ml.ocr.features import Gradients
from app.ml.ocr.networks import Samples
from app.ml.ocr.reader import Reader
from app.ml.ocr.strips import strip_of
from app.ml.ocr.wordlist import WordList

# In nats a character: a text that fits no better than this is taken to be mislabelled.
_WORST_FIT = 12.0
_JITTER = np.array([0.7, 0.05, 0.04, 0.08])
# Columns between a cut and the ink, which is not known here.
_GAP = 0.5


def labelled_samples(reader: Reader, image: Array, text: str, random: Chance) -> list[Samples]:
    pixels, aligned = reader.aligned_crop(image)
    look = reader.lines.look(pixels, aligned, thorough=False)
    lattice, scores = look.lattice, look.scores + look.lattice.scores[:, None]
    only = WordList([text], reader.lines.spelling)
    path = only.match(lattice.starts, lattice.ends, scores, -_WORST_FIT * (len(text) + 1))
    if path is None:
        return []
    track = alignment.corrected(look.track, np.array([[random.gauss(0, each) for each in _JITTER]]))
    ink = lattice.spans[path[:, 0]] * (len(track) - 1) / (len(look.track) - 1) + [_GAP, -_GAP]
    gradients = Gradients(strip_of(pixels, track) * np.float32(look.sign))
    written = np.array([reader.alphabet.find(character) for character in text])
    classes = np.where(written >= 0, written, path[:, 1])
    return [recognition.samples(gradients, ink, classes, len(reader.alphabet), random)]
