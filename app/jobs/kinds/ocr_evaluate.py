from typing import Any, ClassVar

from pydantic import Field
from sqlalchemy import Row

from app.jobs.contract import Commit, Inputs, JobRequest
from app.jobs.kinds.ocr_files import album_of, pinned_files
from app.ml.ocr.reader import Reader
from app.ml.run import Run
from app.ml.stored import load
from app.models import service as models
from app.models.readers import require_reader
from app.ocr.scores import Ignored, Scorecard


class OcrEvaluateRequest(JobRequest):
    """Score a reader on labelled images, and find which of its stages is most worth improving.

    The ceiling analysis gives the word accuracy as detection, segmentation and recognition are in
    turn replaced by the labels.
    """

    kind: ClassVar[str] = "ocr_evaluate"
    examples: ClassVar[dict[str, dict[str, Any]]] = {
        "meter": {"model": "meter", "labelled": ["meter-photos"]}
    }

    model: str = Field(description="`name`, `name@3` or `name@alias`.")
    labelled: list[str] = Field(
        min_length=1, max_length=20, description="Files: zips of images with a table of labels."
    )
    ignore: list[Ignored] = Field([], description="What may differ between a label and a reading.")

    def check(self, inputs: Inputs) -> None:
        require_reader(inputs.version(self.model))
        self._files(inputs)

    def run(self, inputs: Inputs, run: Run) -> Commit:
        reader = load(Reader, models.read_content(inputs.store, inputs.version(self.model)))
        scorecard, rows = Scorecard(reader, self.ignore), self._files(inputs)
        for number, row in enumerate(rows):
            album = album_of(inputs, row)
            for at, (name, words) in enumerate(album.labels.items()):
                run.report((number + at / len(album.labels)) / len(rows))
                scorecard.add(name, album.pixels(name), words)
        notes = [*self._seen_in_training(inputs, rows), *scorecard.notes()]
        result = inputs.names_of(self.model) | scorecard.findings() | {"notes": notes}
        return lambda connection: result

    def _files(self, inputs: Inputs) -> list[Row[Any]]:
        return pinned_files(inputs, "labelled", self.labelled, "labelled_images")

    def _seen_in_training(self, inputs: Inputs, rows: list[Row[Any]]) -> list[str]:
        with inputs.store.database.read() as connection:
            document = models.document_of(connection, inputs.version(self.model))
        learned = document.get("labelled_sha256")
        return [
            f'The reader was trained on "{row.name}", so it may do worse on other images.'
            for row in rows
            if isinstance(learned, list) and row.document["sha256"] in learned
        ]
