"""From the lines that were read to a page: what to believe, and in which order."""

from dataclasses import dataclass, replace
from itertools import groupby

from app.arrays import Matrix32
from app.ml.ocr.detection import shared_area
from app.ml.ocr.strips import Box, enclosing

# Clutter often looks like a character or two, and seldom like more.
_LEAST_CONFIDENCE = {1: 0.99, 2: 0.96, 3: 0.92, 4: 0.88}
_LEAST_CONFIDENCE_IF_LONGER = 0.8
_LEAST_CONFIDENCE_BESIDE_A_WORD = 0.7
_MOST_SHARED = 0.4


@dataclass(frozen=True)
class Word:
    text: str
    box: Box
    confidence: float
    line: int
    characters: list[Box]


@dataclass(frozen=True)
class Reading:
    words: list[Word]
    heat: Matrix32 | None  # the detector's probability of text, to stretch over the image
    regions: list[Box]  # its merged hits, before the recogniser rejects any

    @property
    def text(self) -> str:
        lines = groupby(self.words, lambda word: word.line)
        return "\n".join(" ".join(word.text for word in words) for _, words in lines)


def joined(words: list[Word], box: Box, left: int, top: int) -> Word:
    """As one word, given where the crop that they were read from starts."""
    characters = [
        (x + left, y + top, width, height)
        for word in words
        for x, y, width, height in word.characters
    ]
    confidence = min((word.confidence for word in words), default=0.0)
    return Word("".join(word.text for word in words), box, confidence, 0, characters)


def in_reading_order(lines: list[list[Word]]) -> list[Word]:
    """The believable words, each place read once, by line from the top and then from the left."""
    rows: list[list[Word]] = []
    runs = _without_repeats([_believable(line) for line in lines])
    for run in sorted(runs, key=lambda run: run[0].box[0]):
        row = next((row for row in rows if _continues(row, run[0].characters[0])), None)
        if row is None:
            rows.append(run)
        else:
            row += run
    slope = _slope(runs)
    rows.sort(key=lambda row: _level(enclosing([word.box for word in row]), slope))
    return [
        replace(word, line=number)
        for number, row in enumerate(rows)
        for word in sorted(row, key=lambda word: word.box[0])
    ]


def _believable(line: list[Word]) -> list[Word]:
    """A short word is believed more readily beside a believable one."""
    if any(
        word.confidence >= _LEAST_CONFIDENCE.get(len(word.text), _LEAST_CONFIDENCE_IF_LONGER)
        and not _like_railings(word.text)
        for word in line
    ):
        return [word for word in line if word.confidence >= _LEAST_CONFIDENCE_BESIDE_A_WORD]
    return []


def _like_railings(text: str) -> bool:
    return text == "1" or all(character in "Iil|" or not character.isalnum() for character in text)


def _without_repeats(lines: list[list[Word]]) -> list[list[Word]]:
    kept: list[Word] = []
    words = [word for line in lines for word in line]
    for word in sorted(words, key=lambda word: -len(word.text) * word.confidence**3):
        if not any(_overlap(word.box, other.box) for other in kept):
            kept.append(word)
    chosen = set(map(id, kept))
    return [run for line in lines if (run := [word for word in line if id(word) in chosen])]


def _overlap(one: Box, other: Box) -> bool:
    return shared_area(one, other) > _MOST_SHARED * min(one[2] * one[3], other[2] * other[3])


def _slope(runs: list[list[Word]]) -> float:
    """The tilt of the page, by least squares, so that long lines count most."""
    ends = [(run[0].characters[0], run[-1].characters[-1]) for run in runs]
    steps = [(last[0] - first[0], last[1] - first[1]) for first, last in ends]
    return sum(x * y for x, y in steps) / max(sum(x * x for x, _ in steps), 1)


def _level(box: Box, slope: float = 0.0) -> float:
    """Where a line through its middle meets the image's left side."""
    x, y, width, height = box
    return y + height / 2 - slope * (x + width / 2)


def _continues(row: list[Word], first: Box) -> bool:
    """By the row's nearest character: its far end may be level with another line."""
    boxes = (box for word in row for box in word.characters)
    nearest = min(boxes, key=lambda box: abs(box[0] - first[0]))
    return abs(_level(nearest) - _level(first)) < min(nearest[3], first[3]) / 2
