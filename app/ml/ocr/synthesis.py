"""Fresh samples for every stage, without end."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from app.arrays import Array, Matrix32
from app.ml.ocr import alignment, detection, recognition, segmentation
from app.ml.ocr.camera import Camera
from app.ml.ocr.chance import Chance
from app.ml.ocr.features import Gradients
from app.ml.ocr.fonts import Face
from app.ml.ocr.language import Writer
from app.ml.ocr.networks import Samples
from app.ml.ocr.strips import BOX_HEIGHT, HEIGHT, level_track
from app.ml.ocr.typesetting import Line, typeset
from app.ml.ocr.views import aligned_view, boxed_view

Lessons: TypeAlias = defaultdict[str, list[Samples]]  # by the network that they are for

_CLUTTER_SHAPE = 66, 160
_DETECTED_ROWS = 36
_LINES_PER_CLUTTER = 5


@dataclass(frozen=True)
class Studio:
    alphabet: str
    faces: list[Face]
    variety: float
    writer: Writer
    camera: Camera

    def lessons(self, lines: int, random: Chance) -> Lessons:
        lessons: Lessons = defaultdict(list)
        for number in range(lines):
            line = self._line(random)
            self._teach_reading(line, lessons, random)
            if number % 2:
                lessons["aligner"].append(self._for_aligner(line, random))
            elif number % 4:
                lessons["detector"].append(self._for_detector(line, random))
            if number % _LINES_PER_CLUTTER == 0:
                self._teach_clutter(lessons, random)
        return lessons

    def crop(self, random: Chance) -> tuple[Array, str]:
        """A photo of a line and its text, to test a whole reader on."""
        line = self._line(random)
        track = boxed_view(line, random)
        picture = self.camera.photograph(line, track, BOX_HEIGHT, random)
        picture = picture if random.random() < 0.5 else 255 - picture
        middles = line.ink[:, ::2].mean(axis=1)
        shown = line.classes[(middles > track[0, 0]) & (middles < track[-1, 0])]
        text = "".join(self.alphabet[label : label + 1] for label in shown)
        return picture.clip(0, 255).astype(np.uint8), text

    def _line(self, random: Chance) -> Line:
        words, face = self.writer.words(random), random.choice(self.faces)
        return typeset(words, face, self.alphabet, self.variety, random)

    def _teach_reading(self, line: Line, lessons: Lessons, random: Chance) -> None:
        view = aligned_view(line, 1.0, random)
        gradients = Gradients(
            view.cropped(self.camera.photograph(line, view.track, HEIGHT, random))
        )
        first, second = view.track[:2, 0]
        ink = (line.ink[:, ::2] - 0.5 - first) / (second - first)
        lessons["splitter"].append(segmentation.samples(gradients, ink, line.spaced, random))
        lessons["recogniser"].append(
            recognition.samples(gradients, ink, line.classes, len(self.alphabet), random)
        )

    def _for_aligner(self, line: Line, random: Chance) -> Samples:
        if random.random() < 0.4:
            view = aligned_view(line, 1.7, random)
            strip = view.cropped(self.camera.photograph(line, view.track, HEIGHT, random))
            return alignment.samples(strip, line, view.track, random)
        track = boxed_view(line, random)
        strip = self.camera.photograph(line, track, HEIGHT, random)
        if random.random() < 0.7:
            beyond = (HEIGHT - BOX_HEIGHT) // 2
            strip[:beyond] = strip[-beyond:] = np.nan
        return alignment.samples(strip, line, track, random)

    def _for_detector(self, line: Line, random: Chance) -> Samples:
        off_scale = (
            random.uniform(-0.26, 0.26) if random.random() < 0.75 else random.uniform(-0.9, 1.2)
        )
        track = boxed_view(line, random, detection.CAPITAL * math.exp(off_scale))
        picture = self.camera.photograph(line, track, _DETECTED_ROWS, random)
        return detection.samples(picture, line, track, len(track), random)

    def _teach_clutter(self, lessons: Lessons, random: Chance) -> None:
        picture = self._clutter(random)
        track = level_track(0, picture.shape[1] - 1, 0, 1)
        lessons["detector"].append(detection.samples(picture, None, track, 250, random))
        strip = picture[:HEIGHT]
        lessons["aligner"].append(alignment.samples(strip, None, track, random))
        no_ink, no_classes = np.zeros((0, 2)), np.zeros(0, np.int64)
        gradients = Gradients(picture[-HEIGHT:])
        lessons["recogniser"].append(
            recognition.samples(gradients, no_ink, no_classes, len(self.alphabet), random)
        )

    def _clutter(self, random: Chance) -> Matrix32:
        patch = self.camera.backgrounds.patch(*_CLUTTER_SHAPE, random) / np.float32(255)
        if random.random() < 0.25:
            # Little but the sensor's noise, at any grain.
            patch = 0.5 + (patch - 0.5) * np.float32(random.uniform(0, 0.15))
            return self.camera.expose(patch, random.uniform(0.3, 1.0), 0.5, random)
        return self.camera.expose(patch, 1.0, 0.5, random)
