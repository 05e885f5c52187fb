from collections.abc import Iterator
from dataclasses import replace
from time import monotonic
from typing import Any, ClassVar

from pydantic import Field, field_validator
from sqlalchemy import Connection, Row

from app.arrays import Array
from app.errors import InvalidInput, TooLarge, quoted
from app.files import service as files
from app.files.images import decode, shrunk
from app.files.kinds import words_of
from app.files.labels import MOST_WORDS, TrueWord
from app.jobs.contract import Commit, Inputs, JobRequest
from app.jobs.kinds.ocr_files import album_of, pinned_files
from app.ml.ocr.reader import Reader
from app.ml.ocr.training import DEFAULT_ALPHABET, Material, train
from app.ml.run import Run
from app.models import service as models
from app.models.readers import READER
from app.models.references import ModelName

MOST_BACKGROUNDS = 500

_MOST_FILES = 50
_LEAST_SECONDS = 1
_BACKGROUND_SIZE = (800, 800)
_WORD_SIZE = (1024, 64)
_WORD_MARGIN = 0.15  # of its height


class OcrRequest(JobRequest):
    """Train a reader of text in images from fonts, and store it as a new version of a model.

    It makes up its own training photos. Files are named by the `id` or `name` that
    `POST /v1/files` gave. `metrics.validation` is measured on synthetic text: `ocr_evaluate`
    scores real photos.
    """

    kind: ClassVar[str] = "ocr"
    examples: ClassVar[dict[str, dict[str, Any]]] = {
        "digits": {"model": "meter", "alphabet": "0123456789", "seconds": 30}
    }

    model: ModelName = Field(description="A new name, or an existing one to add a version to.")
    fonts: list[str] = Field(
        [], max_length=_MOST_FILES, description="Files. By default, common built-in fonts."
    )
    alphabet: str = Field(DEFAULT_ALPHABET, description="Every character that it is to read.")
    word_list: str | None = Field(None, description="A file of the words that it should prefer.")
    backgrounds: list[str] = Field(
        [], max_length=MOST_BACKGROUNDS, description="Files: photos without text, or zips of them."
    )
    labelled: list[str] = Field(
        [], max_length=_MOST_FILES, description="Files: zips of labelled images to mix in."
    )
    seconds: float = Field(120, ge=_LEAST_SECONDS, description="The time to train for.")
    rounds: int | None = Field(
        None,
        ge=1,
        le=100_000,
        description="In place of `seconds`. With a reader's own `rounds`, it is trained again "
        "exactly.",
    )
    seed: int = Field(0, ge=0, lt=2**32)

    @field_validator("alphabet")
    @classmethod
    def _visible(cls, alphabet: str) -> str:
        if not "".join(alphabet.split()).isprintable():
            raise ValueError("It holds a control or invisible character. Type it afresh")
        return alphabet

    def check(self, inputs: Inputs) -> None:
        if self.seconds >= (limit := inputs.store.settings.job_seconds) and not self.rounds:
            raise InvalidInput(
                f'A job is stopped after {limit:g} seconds. Lower "seconds", or raise '
                "FITSERVE_JOB_SECONDS."
            )
        if sum(row.document.get("images", 1) for row in self._photos(inputs)) > MOST_BACKGROUNDS:
            raise TooLarge(f'"backgrounds" has over {MOST_BACKGROUNDS} photos. Use fewer.')
        if sum(row.document["words"] for row in self._albums(inputs)) > MOST_WORDS:
            raise TooLarge(f'"labelled" has over {MOST_WORDS:,} words. Use fewer.')
        self._lettering(inputs).check()

    def run(self, inputs: Inputs, run: Run) -> Commit:
        run, started = replace(run, seed=self.seed), monotonic()
        material = replace(
            self._lettering(inputs),
            backgrounds=list(self._backgrounds(inputs, run)),
            labelled=list(self._labelled_words(inputs, run)),
        )
        reader = train(material, self._seconds_left(started, run), run, self.rounds)
        summary, content = reader.summary(), models.stage_model(inputs.store, reader)
        document = self._document(reader, summary, inputs) | {"notes": run.notes}

        def commit(connection: Connection) -> dict[str, Any]:
            version, notes = models.add_version(
                connection, self.model, document, summary, run.history, content
            )
            named = {"model": version.model, "version": version.number}
            return named | {"metrics": document["metrics"], "notes": notes}

        return commit

    def _seconds_left(self, started: float, run: Run) -> float:
        """Decoding hundreds of large photos is part of the budget."""
        spent = monotonic() - started
        if spent > max(self.seconds / 2, _LEAST_SECONDS) and not self.rounds:
            run.note(
                f'Opening the files took {spent:.0f} of the {self.seconds:g} "seconds". '
                "Give more, or smaller photos."
            )
        return max(self.seconds - spent, _LEAST_SECONDS)

    def _lettering(self, inputs: Inputs) -> Material:
        """All but the images."""
        fonts: dict[str, bytes] = {}
        for row in pinned_files(inputs, "fonts", self.fonts, "font"):
            fonts[row.id if row.name in fonts else row.name] = files.content_of(inputs.store, row)
        if self.word_list is None:
            return Material(fonts, self.alphabet)
        (row,) = pinned_files(inputs, "word_list", [self.word_list], "word_list")
        words = words_of(files.content_of(inputs.store, row), quoted([row.name]))
        return Material(fonts, self.alphabet, words)

    def _photos(self, inputs: Inputs) -> list[Row[Any]]:
        return pinned_files(inputs, "backgrounds", self.backgrounds, "image", "images")

    def _albums(self, inputs: Inputs) -> list[Row[Any]]:
        return pinned_files(inputs, "labelled", self.labelled, "labelled_images")

    def _backgrounds(self, inputs: Inputs, run: Run) -> Iterator[Array]:
        for row in self._photos(inputs):
            if row.document["kind"] == "image":
                photos = iter([decode(files.content_of(inputs.store, row))])
            else:
                album = album_of(inputs, row)
                photos = map(album.pixels, album.names)
            for photo in photos:
                run.report(0)
                yield shrunk(photo, *_BACKGROUND_SIZE)

    def _labelled_words(self, inputs: Inputs, run: Run) -> Iterator[tuple[Array, str]]:
        for row in self._albums(inputs):
            album = album_of(inputs, row)
            for name, words in album.labels.items():
                image = album.pixels(name)
                for word in words:
                    run.report(0)
                    yield shrunk(_cut_out(image, word), *_WORD_SIZE), word.text

    def _document(self, reader: Reader, summary: dict[str, Any], inputs: Inputs) -> dict[str, Any]:
        settings = {"alphabet": reader.alphabet, "rounds": reader.rounds, "seed": self.seed}
        return {
            "algorithm": {"name": READER} | settings,
            "task": "reading",
            "features": [],
            "target": None,
            "classes": None,
            "positive": None,
            "metrics": {"validation": {"accuracy": summary["validation"]["accuracy"]}},
            "examples_seen": summary["samples"]["recogniser"],
            "labelled_sha256": [row.document["sha256"] for row in self._albums(inputs)],
            "request": self.model_dump(mode="json", exclude_unset=True),
        }


def _cut_out(image: Array, word: TrueWord) -> Array:
    if word.box is None:
        return image
    x, y, width, height = word.box
    margin = round(_WORD_MARGIN * height)
    return image[max(y - margin, 0) : y + height + margin, max(x - margin, 0) : x + width + margin]
