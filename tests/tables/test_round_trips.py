"""Tables survive being written, stored and downloaded."""

import csv
import io
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.errors import Damaged, FitserveError
from app.tables.options import ReadOptions
from app.tables.profile import Profile
from app.tables.read import read_table
from app.tables.rows import from_rows, to_rows
from app.tables.stored import open_table
from app.tables.writing import write_table
from tests.support.service import ok

ROWS = [
    {
        "number": 0.1 + at / 3,
        "whole": [-at, None][at % 2],
        "zip": ["007", "010", None][at],
        "id": 2**63 + at,
        "paid": ["yes", "no", None][at],
        "day": f"2024-02-0{at + 1}T00:00:00Z",
        "moment": f"1969-02-01T10:00:0{at}.250000Z",
        "time": f"0{at}:30:00",
        "text": [' a "quoted", long\nnote of mine', "und noch eine längere Notiz", None][at],
        "dense": [at, 0.5],
        "sparse": {"indices": [5][:at], "values": [2.5][:at]},
        "empty": None,
    }
    for at in range(3)
]


def read(content, **options):
    return read_table(content.encode(), ReadOptions(**options)).table


def download(api, dataset, format):
    return api.get(f"/v1/datasets/{dataset['id']}/download", params={"format": format}).content


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_a_download_uploads_as_the_same_table(api, format):
    first = api.upload(ROWS)
    second = api.upload(download(api, first, format))
    assert ok(api.get(f"/v1/datasets/{first['id']}/rows"))["items"] == ROWS
    again = ok(api.get(f"/v1/datasets/{second['id']}/rows"))["items"]
    assert [row | {"id": int(row["id"])} for row in again] == ROWS


def test_downloaded_formulas_stay_text(api):
    cells = ["=1+1", "+cmd", "-2+3", "@SUM(A1)", "-5", "plain"]
    dataset = api.upload([{"=name": cell, "n": -1.5} for cell in cells], types="=name:category")
    header, *rows = csv.reader(io.StringIO(download(api, dataset, "csv").decode()))
    assert header == ["'=name", "n"]
    assert [row[0] for row in rows] == ["'=1+1", "'+cmd", "'-2+3", "'@SUM(A1)", "-5", "plain"]
    assert rows[0][1] == "-1.5"
    assert pd.read_parquet(io.BytesIO(download(api, dataset, "parquet")))["=name"].tolist() == cells


def test_a_stored_selection_opens_as_it_was_and_damage_is_reported(tmp_path):
    table, path = read(json.dumps(ROWS)).select(["sparse", "day", "text", "zip"]), tmp_path / "t"
    with path.open("wb") as file:
        write_table(table.rows, [table], file)
    assert to_rows(open_table(path)) == to_rows(table)
    assert open_table(path).vectors["sparse"].indices.dtype == np.int32
    cut = tmp_path / "cut"
    cut.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(Damaged):
        open_table(cut)


@pytest.mark.parametrize("scale", [1, 1e300, 1e-300])
def test_profile_of_numbers(scale):
    profile = Profile()
    profile.add(read(json.dumps({"x": [scale, None, 2 * scale, 6 * scale]})))
    (figures,) = profile.columns()
    assert (figures["missing"], figures["min"], figures["max"]) == (1, scale, 6 * scale)
    assert [figures["mean"] / scale, figures["std"] / scale] == pytest.approx([3, 7**0.5])


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=20),
    st.sampled_from([(",", "."), (";", ","), ("\t", "."), (" ", ".")]),
)
def test_numbers_are_read_to_the_last_bit(numbers, dialect):
    separator, decimal = dialect
    cells = [repr(number).replace(".", decimal) for number in [0.5, *numbers]]
    table = read(f"x{separator}n\n" + "".join(f"{cell}{separator}1\n" for cell in cells))
    assert table.values("x").tolist() == [0.5, *numbers]
    assert (
        from_rows([[cell, 1] for cell in cells], table.schema).values("x").tolist()[1:] == numbers
    )


@given(st.lists(st.text("ab ,;\t\"'\r\n\\é"), min_size=1, max_size=8), st.sampled_from(",;\t"))
def test_any_text_that_the_csv_module_writes_is_read_back(texts, separator):
    texts, file = [f"x{text}x" for text in texts], io.StringIO()
    csv.writer(file, delimiter=separator).writerows([("n", "text"), *enumerate(texts)])
    assert read(file.getvalue(), types="text:text").texts["text"].tolist() == texts


PIECES = ["1", "0", "2.5", "a", "NA", "Total", "1/2/2024", "[", "]", "{", "}", *',;: "#\t\r\n\n']


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=25), min_size=10, max_size=10))
def test_any_text_is_read_or_refused_without_a_crash(texts):
    for pieces in texts:
        try:
            table = read("".join(pieces))
        except FitserveError:
            continue
        assert len(to_rows(table)) == table.rows > 0


def test_a_file_of_many_pieces_keeps_its_rows_and_line_numbers():
    rows, note = 110_000, "a note\nthat runs over, " + "and on " * 20
    body = "".join(f'{at},"{note}",{at / 4}\n' + "\n" * (at == 9) for at in range(rows))
    reading = read_table(f"id,note,x\n{body}7,,oops\n".encode(), ReadOptions(types="note:text"))
    np.testing.assert_array_equal(reading.table.values("id"), [*range(rows), 7])
    np.testing.assert_array_equal(reading.table.values("x"), [*np.arange(rows) / 4, np.nan])
    assert set(reading.table.texts["note"]) == {note, None}
    assert f"line {2 * rows + 3}" in reading.notes[0]
