from contextlib import closing

import pytest
from PIL import Image

from app.exports.opening import open_bundle
from app.files import service as files
from app.jobs.contract import Inputs
from app.jobs.kinds import ocr
from app.ml.run import Run
from app.settings import Settings
from app.storage.migrate import migrate
from app.storage.store import Store
from tests.support.images import encoded


@pytest.mark.parametrize(("decoding", "left", "notes"), [(10, 50, 0), (45, 15, 1), (90, 1, 1)])
def test_opening_photos_comes_out_of_the_budget(
    tmp_path, monkeypatch, reader_bundle, decoding, left, notes
):
    now, budgets, decode, run = [0], [], ocr.decode, Run()

    def slow_decode(content):
        now[0] += decoding
        return decode(content)

    def train(material, seconds, run, rounds):
        budgets.append(seconds)
        return open_bundle(reader_bundle)[1]

    monkeypatch.setattr(ocr, "monotonic", lambda: now[0])
    monkeypatch.setattr(ocr, "decode", slow_decode)
    monkeypatch.setattr(ocr, "train", train)
    with closing(Store(Settings(data_dir=tmp_path))) as store:
        migrate(store.database)
        files.add(store, encoded(Image.new("L", (9, 9))), "wall", None)
        ocr.OcrRequest(model="meter", backgrounds=["wall"], seconds=60).run(Inputs(store), run)
    assert (budgets, len(run.notes)) == ([left], notes)
