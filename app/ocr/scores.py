"""How well readings agree with labels, and which stage of a reader holds it back."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from app.arrays import Array
from app.errors import counted
from app.files.labels import TrueWord
from app.ml.diagnosis.ceiling import ceiling_analysis
from app.ml.ocr.detection import shared_area
from app.ml.ocr.reader import Reader
from app.ml.ocr.strips import Box

Ignored = Literal["case", "punctuation", "spaces"]

_LEAST_OVERLAP = 0.5
_MOST_MISTAKES = 100


def comparable(text: str, ignored: Collection[Ignored]) -> str:
    if "punctuation" in ignored:
        text = "".join(each for each in text if each.isalnum() or each.isspace())
    if "case" in ignored:
        text = text.casefold()
    return ("" if "spaces" in ignored else " ").join(text.split())


def edit_distance(one: str, other: str) -> int:
    """How many characters must be added, dropped or changed."""
    previous = list(range(len(other) + 1))
    for row, ours in enumerate(one, 1):
        current = [row]
        for at, theirs in enumerate(other):
            changed = previous[at] + (ours != theirs)
            current.append(min(changed, previous[at + 1] + 1, current[at] + 1))
        previous = current
    return previous[-1]


def overlap(one: Box, other: Box) -> float:
    """Intersection over union."""
    shared = shared_area(one, other)
    return shared / (one[2] * one[3] + other[2] * other[3] - shared)


def matches(true: Sequence[Box], found: Sequence[Box]) -> dict[int, int]:
    """For each true box that one was found for, which. The closest pairs go first."""
    pairs = [
        (share, at, other)
        for at, box in enumerate(true)
        for other, candidate in enumerate(found)
        if (share := overlap(box, candidate)) >= _LEAST_OVERLAP
    ]
    matched: dict[int, int] = {}
    for _, at, other in sorted(pairs, reverse=True):
        if at not in matched and other not in matched.values():
            matched[at] = other
    return matched


@dataclass(frozen=True)
class _Outcome:
    file: str
    word: TrueWord
    # As it stands, then given the word's true box, then given its characters' too.
    readings: tuple[str, str, str]


@dataclass
class Scorecard:
    reader: Reader
    ignored: Collection[Ignored]
    _outcomes: list[_Outcome] = field(default_factory=list)
    _images: int = 0
    _true_boxes: int = 0
    _found_boxes: int = 0
    _matched_boxes: int = 0

    def add(self, file: str, image: Array, words: list[TrueWord]) -> None:
        self._images += 1
        if words and words[0].box is None:
            unaided = boxed = [self.reader.read_line(image).text]
        else:
            boxes = [word.box for word in words if word.box]
            unaided = self._detected(image, boxes)
            boxed = [word.text for word in self.reader.read_boxes(image, boxes)]
        for word, first, second in zip(words, unaided, boxed, strict=True):
            third = self._given_cuts(image, word) if word.characters else second
            self._outcomes.append(_Outcome(file, word, (first, second, third)))

    def metrics(self) -> dict[str, Any]:
        pairs = [self._pair(outcome, 0) for outcome in self._outcomes]
        characters = sum(len(true) for true, _ in pairs)
        right = max(characters - sum(edit_distance(*pair) for pair in pairs), 0)
        return {
            "word_accuracy": _share(self._right(0), len(pairs)),
            "character_accuracy": _share(right, characters),
            "detection_precision": _share(self._matched_boxes, self._found_boxes),
            "detection_recall": _share(self._matched_boxes, self._true_boxes),
        }

    def findings(self) -> dict[str, Any]:
        """The fields of an evaluation's result."""
        wrong = [each for each in self._outcomes if not self._is_right(each, 0)]
        mistakes = [
            {"file": each.file, "box": each.word.box, "text": each.word.text}
            | {"read": each.readings[0]}
            for each in wrong[:_MOST_MISTAKES]
        ]
        sizes = {"images": self._images, "words": len(self._outcomes)}
        return sizes | {"metrics": self.metrics(), "mistakes": mistakes} | self._ceiling()

    def notes(self) -> list[str]:
        notes = []
        if not (self._true_boxes or self._found_boxes):
            notes.append("No label has a word box, so detection was not scored.")
        if uncut := sum(not each.word.characters for each in self._outcomes):
            notes.append(
                f"For the {counted(uncut, 'word')} without `char_boxes_xywh`, the ceiling "
                "analysis counts wrong cuts as wrong recognition."
            )
        return notes

    def _ceiling(self) -> dict[str, Any]:
        if not self._outcomes:
            return {}
        stages = ["detection", "segmentation", "recognition"]
        if not any(each.word.characters for each in self._outcomes):
            stages[1:] = ["segmentation and recognition"]

        def score(perfect: int) -> float:
            return 1.0 if perfect == len(stages) else self._right(perfect) / len(self._outcomes)

        return {"metric": "word_accuracy"} | ceiling_analysis(stages, score)

    def _detected(self, image: Array, boxes: list[Box]) -> list[str]:
        """What was read at each true box, which is nothing if no word was found there."""
        found = self.reader.read(image).words
        matched = matches(boxes, [word.box for word in found])
        self._true_boxes += len(boxes)
        self._found_boxes += len(found)
        self._matched_boxes += len(matched)
        return [found[matched[at]].text if at in matched else "" for at in range(len(boxes))]

    def _given_cuts(self, image: Array, word: TrueWord) -> str:
        """True cuts also say where the spaces are."""
        read = iter(self.reader.read_characters(image, word.characters).text)
        return "".join(each if each.isspace() else next(read, "") for each in word.text)

    def _pair(self, outcome: _Outcome, perfect: int) -> tuple[str, str]:
        true, read = outcome.word.text, outcome.readings[perfect]
        return comparable(true, self.ignored), comparable(read, self.ignored)

    def _is_right(self, outcome: _Outcome, perfect: int) -> bool:
        true, read = self._pair(outcome, perfect)
        return true == read

    def _right(self, perfect: int) -> int:
        return sum(self._is_right(outcome, perfect) for outcome in self._outcomes)


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None
