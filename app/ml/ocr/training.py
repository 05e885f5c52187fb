"""Training in rounds: the networks learn one round's samples while the next round's are drawn."""

import string
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from app.arrays import Array
from app.errors import InvalidInput
from app.ml.ocr import alignment, detection, recognition, segmentation
from app.ml.ocr.backgrounds import Backgrounds
from app.ml.ocr.camera import Camera
from app.ml.ocr.chance import Chance
from app.ml.ocr.fonts import built_in_fonts, check_font, load_face
from app.ml.ocr.labelled import labelled_samples
from app.ml.ocr.language import Prior, Writer, english_words
from app.ml.ocr.networks import Learner, Samples
from app.ml.ocr.reader import LONGEST_ALPHABET, Reader
from app.ml.ocr.schedule import Schedule
from app.ml.ocr.synthesis import Lessons, Studio
from app.ml.ocr.typesetting import STRAY_MARKS
from app.ml.ocr.wordlist import LONGEST_WORD, Spelling
from app.ml.run import Run
from app.ml.threads import parallel

DEFAULT_ALPHABET = string.digits + string.ascii_uppercase + string.ascii_lowercase

_LINES_PER_ROUND = 64
_LABELLED_PER_ROUND = 8
# Labelled photos wait until the reader can find their cuts.
_FIRST_LABELLED_ROUND = 10
_GIVEN_FONT_VARIETY = 0.25
_FEW_GLYPHS = 500
_VALIDATION_LINES = 100
_FIRST_ROUND_STREAM = 10


@dataclass(frozen=True)
class Material:
    fonts: dict[str, bytes] = field(default_factory=dict)  # by name; none for the built-in ones
    alphabet: str = DEFAULT_ALPHABET
    words: list[str] = field(default_factory=list)
    backgrounds: list[Array] = field(default_factory=list)
    labelled: list[tuple[Array, str]] = field(default_factory=list)

    @property
    def characters(self) -> str:
        return "".join(dict.fromkeys("".join(self.alphabet.split())))

    def readable_words(self) -> list[str]:
        spelling = Spelling(self.characters)
        return sorted(
            {word for entry in self.words for word in entry.split() if spelling.spell(word)}
        )

    def check(self) -> None:
        """Refuse whatever training would."""
        characters = self.characters
        if not 0 < len(characters) <= LONGEST_ALPHABET:
            raise InvalidInput(
                f"The alphabet has {len(characters)} characters apart from spaces. "
                f"Give 1 to {LONGEST_ALPHABET}."
            )
        for name, content in self.fonts.items():
            check_font(name, content, characters)
        if not self.fonts and not set(characters) <= set(DEFAULT_ALPHABET):
            built_in_fonts(characters)
        if self.words and not self.readable_words():
            raise InvalidInput(
                f"No listed word is made of up to {LONGEST_WORD} characters of the alphabet. "
                "Add their characters to `alphabet`, or leave out the list."
            )


def train(material: Material, seconds: float, run: Run, rounds: int | None = None) -> Reader:
    """The clock decides only how many rounds there are: the same seed and `rounds` repeat."""
    schedule = Schedule(seconds, rounds)
    material.check()
    alphabet, words = material.characters, material.readable_words()
    studio = _studio(material, words, run)
    learners = _learners(len(alphabet), len(studio.faces), run)
    reader = Reader(
        alphabet=alphabet,
        words=words,
        **{name: learner.network for name, learner in learners.items()},
        prior=Prior.for_codes() if material.fonts else Prior.for_language(english_words()),
        rounds=0,
        report={},
    )
    _note_unreadable(material, reader, run)
    labelled = _readable_labelled(material, reader)
    lessons: Lessons = defaultdict(list)
    for rate in schedule.rates():
        random = Chance(run, _FIRST_ROUND_STREAM + schedule.done)
        if labelled and schedule.done >= _FIRST_LABELLED_ROUND:
            lessons["recogniser"] += _from_photos(reader, labelled, random)
        lessons, loss = _round(studio, learners, lessons, rate, random)
        run.report(schedule.share_done(), loss)
    if schedule.cut_short:
        run.note("The machine slowed and time ran out, so `rounds` will not repeat this reader.")
    report = {
        "fonts": len(studio.faces),
        "samples": {name: learner.samples for name, learner in learners.items()},
        "validation": _validate(reader, studio, run),
    }
    return replace(reader, rounds=schedule.done, report=report)


def _studio(material: Material, words: list[str], run: Run) -> Studio:
    alphabet = material.characters
    extras = "".join(mark for mark in STRAY_MARKS if mark not in alphabet)
    fonts, faces = material.fonts or built_in_fonts(alphabet), []
    for face in parallel(lambda name: load_face(name, fonts[name], alphabet, extras), fonts):
        faces.append(face)
        run.report(0.0)
    random = Chance(run, 1)
    camera = Camera(Backgrounds(material.backgrounds, random), random)
    writer = Writer(alphabet, words if material.fonts else words + english_words())
    return Studio(alphabet, faces, _GIVEN_FONT_VARIETY if material.fonts else 1.0, writer, camera)


def _learners(characters: int, faces: int, run: Run) -> dict[str, Learner]:
    """The recogniser first."""
    hidden = [384, 256] if characters * faces > _FEW_GLYPHS else [256, 128]
    sizes = {
        "recogniser": [recognition.INPUTS, *hidden, characters + recognition.EXTRA_CLASSES],
        "splitter": [segmentation.INPUTS, 64, 48, segmentation.OUTPUTS],
        "aligner": [alignment.INPUTS, 160, 96, alignment.OUTPUTS],
        "detector": [detection.INPUTS, 48, 24, detection.OUTPUTS],
    }
    return {
        name: Learner(each, run.random(3 + place))
        for place, (name, each) in enumerate(sizes.items())
    }


def _note_unreadable(material: Material, reader: Reader, run: Run) -> None:
    listed = {word for entry in material.words for word in entry.split()}
    if lost := len(listed) - len(reader.words):
        run.note(f"{lost} of the listed words cannot be spelled in the alphabet and were left out.")
    if lost := len(material.labelled) - len(_readable_labelled(material, reader)):
        run.note(
            f"{lost} of the labelled images cannot be spelled in the alphabet and were left out."
        )


def _readable_labelled(material: Material, reader: Reader) -> list[tuple[Array, str]]:
    unspaced = ((image, "".join(text.split())) for image, text in material.labelled)
    return [(image, text) for image, text in unspaced if reader.lines.spelling.spell(text)]


def _from_photos(
    reader: Reader, labelled: list[tuple[Array, str]], random: Chance
) -> list[Samples]:
    chosen = random.sample(labelled, min(len(labelled), _LABELLED_PER_ROUND))
    return [each for photo in chosen for each in labelled_samples(reader, *photo, random)]


def _round(
    studio: Studio, learners: dict[str, Learner], lessons: Lessons, rate: float, random: Chance
) -> tuple[Lessons, float | None]:
    """The next round's lessons, and the recogniser's loss on these."""
    # Drawing is mostly Python, so a second thread at it would only wait for the first.
    tasks: list[Callable[[], Any]] = [partial(studio.lessons, _LINES_PER_ROUND, random)]
    tasks += [
        partial(each.learn, lessons[name], rate) for name, each in learners.items() if lessons
    ]
    fresh, *losses = parallel(lambda task: task(), tasks)
    return fresh, losses[0] if losses else None


def _validate(reader: Reader, studio: Studio, run: Run) -> dict[str, Any]:
    """The share of fresh synthetic lines that are read right, apart from case and spaces."""
    random, right = Chance(run, 0), 0
    unlisted = replace(reader, words=[])
    for _ in range(_VALIDATION_LINES):
        image, text = studio.crop(random)
        right += unlisted.read_line(image).text.replace(" ", "").lower() == text.lower()
    return {"lines": _VALIDATION_LINES, "accuracy": right / _VALIDATION_LINES}
