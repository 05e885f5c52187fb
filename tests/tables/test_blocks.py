"""A file gives the same table, profile and notes however it is cut into blocks."""

import gzip
import io
import json
from contextlib import ExitStack
from datetime import datetime, timedelta
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.errors import InvalidInput, TooLarge
from app.tables import blocks, limits, request, tally
from app.tables.options import ReadOptions
from app.tables.profile import Profile
from app.tables.read import read_table
from app.tables.rows import to_rows

ROWS = 700
START = datetime(2024, 1, 1)
COLUMNS = {
    "number": lambda at: f"{at * 37 % 1009 / 8}",
    "integer": lambda at: f"{at * 7 % 997}",
    "money": lambda at: f'"${1000 + at * 13:,}.50"',
    "grouped": lambda at: f'"{1001 + at * 10:,}"',
    "weight": lambda at: f"{at + 1} kg",
    "city": lambda at: ["Oslo", "oslo ", "Lima", "Pune"][at % 4],
    "key": lambda at: f"user-{at}",
    "flag": lambda at: ["yes", "no"][at % 3 == 0],
    "day": lambda at: f"{at % 12 + 1}/{at // 12 % 12 + 1}/{2000 + at // 144}",
    "stamp": lambda at: (START + timedelta(seconds=at * 61)).isoformat(),
    "clock": lambda at: f"{at // 60}:{at % 60:02}",
    "prose": lambda at: f'"a note, the {at}th of\nits kind"',
    "late": lambda at: "NA" if at < ROWS // 2 else f"{at / 4}",
    "empty": lambda at: "",
    "marked": lambda at: "-200" if at % 9 == 0 else f"{at % 50}",
    "sparse": lambda at: f'"{{""indices"":[{at}],""values"":[1]}}"',
}
ENDINGS = ["", "oops", "007", "9007199254740993", '"1,5"', "25/12/2024", "12/25/2024", "3 lb", "-"]


def outcome(content, options, **constants):
    with ExitStack() as stack:
        for name, value in constants.items():
            module = next(each for each in (request, blocks, tally, limits) if name in vars(each))
            stack.enter_context(patch.object(module, name, value))
        stack.enter_context(patch("app.tables.formats.pieces._LEAST_BYTES_PER_COLUMN", 1))
        try:
            reading, profile = read_table(content, ReadOptions(**options)), Profile()
            tables = list(profile.watching(reading.blocks))
        except InvalidInput as error:
            return error.detail, 0
    rows = [row for table in tables for row in to_rows(table)]
    found = tables[0].schema.model_dump(), rows, profile.columns(), reading.notes, reading.detected
    assert reading.rows == len(rows)
    return found, len(tables)


def same_in_blocks(content, block_bytes=2000, **options):
    """Against a read that holds the file whole and tallies every cell."""
    content = content.encode() if isinstance(content, str) else content
    whole, _ = outcome(content, options)
    cut, count = outcome(content, options, BLOCK_BYTES=block_bytes, KEPT_BYTES=0, MOST_TALLIED=60)
    assert cut == whole
    assert count != 1
    return whole


def csv_of(names, rows=ROWS):
    lines = [",".join(COLUMNS[name](at) for name in names) for at in range(rows)]
    return "\n".join([",".join(names), *lines, ""])


@pytest.mark.parametrize("name", COLUMNS)
def test_a_column_that_turns_out_otherwise_near_the_end(name):
    text = csv_of([name]).replace(name, "a", 1)
    lines = text.replace("of\nits", "of its").splitlines()
    body = "".join(f"{line},{at or 'n'}\n" for at, line in enumerate(lines))
    for ending in ENDINGS:
        same_in_blocks(f"{body}{ending},1\n{lines[5]},2\n", len(body) // 3)


def test_all_kinds_of_column_together():
    schema, rows, profile, notes, _ = same_in_blocks(csv_of(COLUMNS), 20_000, dates="day_first")
    types = {column["name"]: column["type"] for column in schema["columns"]}
    assert [types[name] for name in ("money", "key", "stamp", "prose", "late", "sparse")] == [
        "number", "category", "datetime", "text", "number", "vector",
    ]  # fmt: skip
    numbers = [row["number"] for row in rows]
    assert profile[0]["std"] == pytest.approx(np.std(numbers, ddof=1), 1e-14)
    assert any("-200" in note for note in notes)


def sales(with_subtotals=False):
    lines = ["city,n,x"]
    for group in range(4):
        lines += [f"town{at % 5},{at},1.5" for at in range(200)]
        lines += [f"Group {group} Total,19900,300"] * with_subtotals
    return "\n".join([*lines, ""])


@pytest.mark.parametrize(
    ("text", "note"),
    [
        (sales() + "Total,79600,1200\n", "Line 802 was left out as a row of totals"),
        (sales() + ",79600,1200\nSource: a survey,,\n", "Line 803 was left out as a footnote"),
        (sales(True), "Line 202 was left out as a row of totals, as were 3 more"),
        (sales() + sales(), "The header is repeated, first in line 802"),
        (sales() + "7,1\n8,2\n", "2 lines end early, first line 802"),
        ("A title\n\n" + sales() + "\n\n\ntown1,oops,1\n", '"oops" in line 807'),
        (sales() + 'a 5" nail,1,1\nb,x,1\n', '"x" in line 803'),
    ],
    ids=range(7),
)
def test_untidy_rows_across_blocks(text, note):
    assert note in " ".join(same_in_blocks(text)[3])


def test_a_refusal_names_its_line_in_a_late_block():
    assert "Line 802 has 4 cells" in same_in_blocks(sales() + "a,1,2,3\n")
    assert "Line 802," in same_in_blocks(sales() + "a,x,2\n", types="n:number")
    assert "Line 501," in same_in_blocks('{"a": 1}\n' * 500 + '{"a": }\n')
    assert "Line 501 " in same_in_blocks('{"a": 1}\n' * 500 + "[1]\n")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_packed_text_whose_first_accent_comes_late(encoding):
    text = sales() + "Besançon,1,1\n"
    with (
        patch("app.tables.formats.scans._BLOCK", 64),
        patch("app.tables.formats.text._JUDGED_BYTES", 128),
    ):
        assert same_in_blocks(gzip.compress(text.encode(encoding)))[1][-1]["city"] == "Besançon"


@pytest.mark.parametrize("last", [{"n": "oops"}, {"n": 2**60}, {"new": {"key": 1}}, {"s": 5}])
def test_json_lines_in_blocks(last):
    rows = [{"n": at, "s": f"at {at % 3}", "v": [at, 1]} for at in range(ROWS)] + [last]
    lines = same_in_blocks("\n".join(map(json.dumps, rows)))
    assert lines[:4] == outcome(json.dumps(rows).encode(), {})[0][:4]


def test_parquet_in_blocks():
    frame = pd.read_csv(io.StringIO(csv_of(["number", "key", "stamp", "late", "prose"])))
    frame["stamp"] = pd.to_datetime(frame["stamp"])
    frame["id"] = [*range(ROWS - 1), 2**60]
    frame["vector"] = [[at, 1.0] for at in range(ROWS - 1)] + [None]
    same_in_blocks(frame.to_parquet(row_group_size=300), types="late:category")


@given(st.lists(st.tuples(*[st.sampled_from([*ENDINGS, "1", "2.5", "NA"])] * 2), max_size=6))
def test_any_last_rows(pairs):
    same_in_blocks(csv_of(["integer", "number"], 12) + "\n".join(map(",".join, pairs)), 60)


def parquet_of(rows):
    return pd.DataFrame(rows).to_parquet()


def lines_of(rows):
    return "\n".join(map(json.dumps, rows))


@pytest.mark.parametrize("write", [parquet_of, lines_of])
def test_labels_that_look_like_numbers_until_a_late_block_keep_their_spelling(write):
    labels = ["1.1", "1.10", "7"] * 200 + ["007"] + [f"v{at}" for at in range(200)]
    with patch("app.tables.formats.flat_lines._HEAD_BYTES", 100):
        rows = same_in_blocks(write([{"version": each} for each in labels]), 500)[1]
    assert [row["version"] for row in rows] == labels


@pytest.mark.parametrize("vector", [[1, 2], {"indices": [5], "values": [1]}])
def test_a_vector_column_may_be_empty_for_a_whole_block(vector):
    rows = [{"n": at} for at in range(ROWS)] + [{"n": 0, "v": vector}]
    cell = json.dumps(vector).replace('"', '""')
    for content in (lines_of(rows), "n,v\n" + "1,\n" * ROWS + f'0,"{cell}"\n'):
        assert same_in_blocks(content, 500)[1][-1]["v"] == vector


def test_rows_that_start_as_a_zlib_stream_does():
    assert same_in_blocks("term,n\n" + "x^2,1\n" * ROWS)[1] == [{"term": "x^2", "n": 1}] * ROWS


def test_subtotals_among_more_labels_than_a_survey_keeps():
    groups = (f"a{at},{at + 1}\nb{at},2\nGroup {at} Total,{at + 3}\n" for at in range(200))
    assert len(same_in_blocks("item,n\n" + "".join(groups))[1]) == 400


def test_a_column_of_very_many_values_is_text_unless_a_category_is_asked_for(monkeypatch):
    def read(**options):
        return outcome(csv_of(["key"]).encode(), options, MOST_TALLIED=60, MOST_LEVELS=600)[0]

    schema, rows, _, notes, _ = read()
    assert (schema["columns"][0]["type"], rows[-1]["key"]) == ("text", "user-699")
    assert "types=key:category" in notes[0]
    assert len(read(types="key:category")[0]["columns"][0]["levels"]) == ROWS
    monkeypatch.setattr(limits, "usable_bytes", lambda: 2**15)
    with pytest.raises(TooLarge, match="types=key:text"):
        read(types="key:category")


def test_ids_that_are_far_too_many_for_a_category_are_never_gathered():
    content = "id,shop\n" + "".join(f"user-{at},shop-{at % 600}\n" for at in range(12_000))
    with patch("app.tables.survey.Tallier", wraps=tally.Tallier) as made:
        schema = outcome(content.encode(), {}, MOST_TALLIED=60, MOST_LEVELS=600)[0][0]
    assert [column["type"] for column in schema["columns"]] == ["text", "category"]
    assert [call.args for call in made.call_args_list].count((600,)) == 1
