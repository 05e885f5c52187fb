"""How the jobs of text readers reach their uploaded files."""

from typing import Any

from sqlalchemy import Row

from app.errors import InvalidInput
from app.files import service as files
from app.files.albums import Album
from app.files.schemas import Kind
from app.jobs.contract import Inputs

_KIND_NAMES: dict[Kind, str] = {
    "font": "a font",
    "word_list": "a word list",
    "image": "one image",
    "images": "a zip of images with no labels",
    "labelled_images": "a zip of images with a table of labels",
}


def pinned_files(inputs: Inputs, field: str, references: list[str], *kinds: Kind) -> list[Row[Any]]:
    """The files that this field of a request names, each once. They keep their meaning."""
    found = {}
    with inputs.store.database.read() as connection:
        for reference in references:
            key = f"file:{reference}"
            row = files.find(connection, inputs.pinned.get(key, reference))
            if row.document["kind"] not in kinds:
                raise InvalidInput(
                    f'File "{row.name}" is {_KIND_NAMES[row.document["kind"]]}, and "{field}" '
                    f"takes {' or '.join(_KIND_NAMES[kind] for kind in kinds)}."
                )
            inputs.pinned[key], found[row.id] = row.id, row
    return list(found.values())


def album_of(inputs: Inputs, row: Row[Any]) -> Album:
    return Album(files.content_of(inputs.store, row))
