"""The stored-data fixtures that scripts/stored_data.py makes, oldest first."""

import base64
import json
import tarfile
from pathlib import Path

import pytest

from tests.support.service import ok

FOLDER = Path(__file__).parents[1] / "faults" / "stored"
FIXTURES = sorted(FOLDER.glob("*.tar.xz"))


def unpack(fixture, folder):
    """Makes the data folder, and gives the answers that were recorded with it."""
    folder.mkdir(mode=0o700)
    with tarfile.open(fixture) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(folder)
    return json.loads((folder / "answers.json").read_text())


def answer_to(api, path, body=None, image=None, key=None):
    """An image is in base64."""
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    sent = {"content": base64.b64decode(image)} if image else {"json": body}
    return ok(api.request("POST" if body or image else "GET", path, headers=headers, **sent))


def check_answers(api, answers):
    for question in answers:
        then = question.pop("answer")
        _check(answer_to(api, **question), then, question["path"])


def _check(now, then, where):
    """Equal but for rounding, and for fields that have been added since."""
    if isinstance(then, dict):
        for field in then:
            assert field in now, f"{where} has lost {field}"
            _check(now[field], then[field], f"{where} {field}")
    elif isinstance(then, list):
        assert len(now) == len(then), where
        for pair in zip(now, then, strict=True):
            _check(*pair, where)
    elif isinstance(then, float):
        # Some models compute in single precision, whose sums differ between processors.
        assert now == pytest.approx(then, rel=1e-5, abs=1e-7), where
    else:
        assert now == then, where
