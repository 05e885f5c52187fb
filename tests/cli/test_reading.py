import io
import zipfile

import pytest
from PIL import Image

from benchmarks.photographs import close_ups, labelled_zip
from tests.support.commands import Commands
from tests.support.readers import FONT, number
from tests.support.service import fresh_name, ok


@pytest.fixture
def commands(api, tmp_path):
    (tmp_path / "font.ttf").write_bytes(FONT)
    taken = close_ups(FONT, lambda random: "2048", 1, seed=906) + close_ups(FONT, number, 3, 907)
    zipfile.ZipFile(io.BytesIO(labelled_zip(taken))).extractall(tmp_path / "photos")
    return Commands(api.base_url, tmp_path)


def test_read_prints_the_text_and_draws_the_stages(commands, reader, tmp_path):
    printed, _ = commands.run("read", reader, "photos/0.jpg", "--crop", "--plot", "stages.png")
    assert printed == "2048\n"
    with Image.open(tmp_path / "stages.png") as plot:
        assert plot.format == "PNG"
    assert "TrueType file" in commands.run("read", reader, "font.ttf", code=1)[1]


def test_a_reader_is_trained_and_scored_from_files_that_are_not_kept(api, commands, reader):
    name, before = fresh_name(), ok(api.get("/v1/files?limit=1"))["items"]
    options = ["--font", "font.ttf", "--alphabet", "0123456789", "--labelled", "photos"]
    printed, _ = commands.run("train-reader", name, *options, "--set", "rounds=3")
    assert f"Next: fitserve read {name}@1" in printed
    (job,) = ok(api.get("/v1/jobs?limit=1"))["items"]
    assert api.get(f"/v1/jobs/{job['id']}/plots/cost").is_success
    request = job["request"]
    assert (len(request["fonts"]), len(request["labelled"]), request["rounds"]) == (1, 1, 3)
    printed, _ = commands.run("evaluate-reader", reader, "photos")
    assert "Words labelled: 4." in printed
    assert "segmentation" in printed
    assert ok(api.get("/v1/files?limit=1"))["items"] == before
