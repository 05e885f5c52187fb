"""A reader of text in images is stored like any model, but takes no rows."""

from typing import TYPE_CHECKING, Literal

from app.errors import InvalidInput

if TYPE_CHECKING:  # it loads FastAPI, which scoring with no server does without
    from app.models.references import Version

READER = "ocr"  # as a version's algorithm
ReadingTask = Literal["reading"]


def refuse_reader(version: "Version") -> None:
    if version.algorithm == READER:
        raise InvalidInput(
            f'"{version.model}@{version.number}" reads text in images, and this is for models of '
            f"tables. Send an image to POST /v1/models/{version.model}/read, or score it with "
            "POST /v1/jobs/ocr_evaluate."
        )


def require_reader(version: "Version") -> None:
    if version.algorithm != READER:
        raise InvalidInput(
            f'"{version.model}@{version.number}" is a {version.algorithm} model, which takes rows '
            "and no images. Use `predict`, or train a reader with POST /v1/jobs/ocr."
        )
