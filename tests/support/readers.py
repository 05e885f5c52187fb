"""The one tiny text reader that the tests train: digits in a dot-matrix font."""

import fcntl
import os

import pytest

from benchmarks.fonts import dot_matrix
from benchmarks.photographs import close_ups, labelled_zip, scenes
from tests.support.images import upload_file, zipped

FONT = dot_matrix()
ROUNDS = 60
_TRAINING_SEED = 900


def number(random):
    return str(random.integers(1000, 1_000_000))


def mixed_in():
    """The labelled images that it learns from. One has letters, which it cannot."""
    photographs = close_ups(FONT, number, 6, _TRAINING_SEED)
    photographs += scenes(FONT, number, 1, _TRAINING_SEED)
    return labelled_zip(photographs + close_ups(FONT, lambda random: "LOT", 1, _TRAINING_SEED))


def _train(api):
    """With every kind of file that training takes."""
    walls = [each.content for each in scenes(FONT, number, 3, _TRAINING_SEED, signs=0)]

    def stored(*contents):
        return [upload_file(api, content)["id"] for content in contents]

    result = api.result(
        "ocr",
        model="tiny-reader",
        fonts=stored(FONT),
        alphabet="0123456789",
        word_list=stored(b"27182818 31415926 unreadable")[0],
        backgrounds=stored(walls[0], zipped({"a.jpg": walls[1], "b.jpg": walls[2]})),
        labelled=stored(mixed_in()),
        rounds=ROUNDS,
    )
    return api.get(f"/v1/models/{result['model']}@{result['version']}/export").content


@pytest.fixture(scope="session")
def reader_bundle(api, tmp_path_factory):
    """Trained by whichever of the tests' processes asks first."""
    folder = tmp_path_factory.getbasetemp()
    folder = folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder
    with (folder / "reader.fitserve").open("a+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        if not file.seek(0, os.SEEK_END):
            file.write(_train(api))
        file.seek(0)
        return file.read()


@pytest.fixture(scope="session")
def reader(api, reader_bundle):
    """Its name in the shared service."""
    assert api.post("/v1/models/digits-reader/import", content=reader_bundle).status_code == 201
    return "digits-reader"
