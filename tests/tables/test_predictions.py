"""Rows for a model mean the same in every format, and what they meant in training."""

import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from app.errors import InvalidInput
from app.tables.conform import as_category, conform
from app.tables.options import ReadOptions
from app.tables.read import read_as, read_raw, read_table
from app.tables.rows import from_rows, to_rows
from tests.support.service import ok, refusal

TRAINING = "price;zip;paid;day;y\n" + "".join(
    f"{at},5;0{at % 3}501;{'yes' if at % 2 else 'no'};{at + 1:02}/03/2024;{3 * at + at % 3}\n"
    for at in range(30)
)
CLEAN = [
    {"price": 1200.5, "zip": "01501", "paid": True, "day": "2024-02-01"},
    {"price": None, "zip": "02501", "paid": False, "day": "2024-03-05"},
]


def uploaded(text, **options):
    return read_table(text.encode(), ReadOptions(**options)).table


def read(content, schema):
    content = content.encode() if isinstance(content, str) else content
    return to_rows(read_as(content, schema, ReadOptions()))


def excel(frame):
    file = io.BytesIO()
    frame.to_excel(file, index=False)
    return file.getvalue()


@pytest.fixture(scope="module")
def model(api):
    return api.train(api.upload(TRAINING, missing=-200), target="y")


BODIES = {
    "strings": json.dumps(
        {
            "rows": [
                {"price": "$1,200.50", "zip": " 01501", "paid": "YES", "day": "01/02/2024"},
                {"price": "n/a", "zip": "02501", "paid": 0, "day": "5 March 2024"},
            ]
        }
    ),
    "lists": json.dumps({"rows": [list(row.values()) for row in CLEAN]}),
    "other key order": json.dumps({"rows": [dict(reversed(row.items())) for row in CLEAN]}),
    "declared marker": json.dumps({"rows": CLEAN}).replace("null", "-200"),
    "lines": "\n".join(map(json.dumps, CLEAN)),
    "as trained": "price;zip;paid;day\n1.200,5;01501;yes;01/02/2024\n-200;02501;no;05/03/2024",
    "no header": "1200.5,01501,true,2024-02-01\n,02501,false,2024-03-05",
    "other order and case": "Day\tPAID\tspare\tZip\tprice\n2024-02-01\ty\t1\t01501\t1200.5\n"
    "2024-03-05\tn\t2\t02501\t",
    "title and totals": "Orders\nprice,zip,paid,day\n1200.5,01501,yes,2024-02-01\n"
    ",02501,no,2024-03-05\n,,,\nTotal,,,",
    "parquet": pd.DataFrame(CLEAN).to_parquet(),
    "excel": excel(pd.DataFrame(CLEAN)),
}


@pytest.mark.parametrize("name", BODIES)
def test_the_same_rows_predict_the_same_in_any_form(api, model, name):
    expected = api.predict(model, CLEAN)["predictions"]
    answer = ok(api.post(f"/v1/models/{model['name']}/predict", content=BODIES[name]))
    assert answer["predictions"] == expected
    assert np.isfinite(expected).all()


@pytest.mark.parametrize(
    ("body", "parts"),
    [
        (json.dumps({"rows": [CLEAN[0], {"prise": 1}]}), ["Row 2", '"price"', '"prise"']),
        (json.dumps({"rows": [CLEAN[0] | {"price": "cheap"}]}), ["Row 1", '"price"', '"cheap"']),
        (json.dumps({"rows": [CLEAN[0] | {"price": [1, 2]}]}), ["Row 1", "not a number"]),
        (json.dumps({"rows": [[1, 2]]}), ["2 values", "takes 4"]),
        (json.dumps({"rows": ["abcd"]}), ["Row 1", "object or a list"]),
        ("price,zip,day\n1,01501,2024-01-01", ['"paid"']),
        ('price,zip,paid,day\n1,"a\nb",no,\n2,a,perhaps,', ["Line 4", '"paid"']),
        ("price,zip,paid,day\nx,a,no,y" + "\n1,a,no,2024-01-01" * 2, ["Line 2", '"price"']),
        ("1,2\n3,4", ["2 columns and no header"]),
    ],
)
def test_rows_that_do_not_fit_are_refused_by_name(api, model, body, parts):
    detail = refusal(api.post(f"/v1/models/{model['name']}/predict", content=body))
    assert all(part in detail for part in parts), detail


def test_unseen_categories_follow_the_levels_on_every_path():
    schema = uploaded("c,n\nb,1\na,2").schema
    text = "c,n\nB,1\nz,2\n,3\nZ,4\nz,5"
    rows = [{"c": cell, "n": 1} for cell in ["B", "z", None, "Z", "z"]]
    paths = from_rows(rows, schema), read_as(text.encode(), schema, ReadOptions())
    for table in (*paths, conform(uploaded(text), schema)):
        np.testing.assert_array_equal(table.values("c"), [1, 2, np.nan, 2, 2])
        assert table.unseen == {"c": ["z"]}


def test_seven_is_not_007_and_keys_keep_their_case():
    schema = as_category(uploaded("id,key\n7,aB3x\n10,Ab3X"), "id").schema
    rows = [[7.0, "aB3x"], ["7", "Ab3X"], ["7.0", "ab3x"], ["007", None]]
    table = from_rows(rows, schema)
    assert table.values("id").tolist() == [0, 0, 0, 2]
    assert table.unseen == {"id": ["007"], "key": ["ab3x"]}


def test_a_files_own_evidence_outranks_the_training_files():
    schema = uploaded("x;day\n1,5;13/02/2024").schema
    assert read("x,day\n1.234,02/13/2024\n2.345,02/01/2024", schema)[1] == {
        "x": 2.345,
        "day": "2024-02-01T00:00:00Z",
    }
    assert read("x;day\n1,234;02/01/2024", schema) == [{"x": 1.234, "day": "2024-01-02T00:00:00Z"}]


def test_what_neither_file_settles_is_refused():
    schema = uploaded("x,day\n1.5,2024-02-13").schema
    with pytest.raises(InvalidInput, match="decimal=comma"):
        read("x;day\n1,234;2024-02-13", schema)
    with pytest.raises(InvalidInput, match="dates=day_first"):
        from_rows([[1, "01/02/2024"]], schema)


def test_vectors_may_be_flat_nested_or_sparse():
    schema = uploaded('[{"a": 1, "v": [1, 2, 3]}]').schema
    expected = [{"a": 5, "v": [0, 7, 0]}]
    for row in ([5, 0, 7, 0], [5, [0, 7, 0]], {"a": 5, "v": {"indices": [1], "values": [7]}}):
        assert to_rows(from_rows([row], schema)) == expected
    assert read("5,0,7,0", schema) == expected
    with pytest.raises(InvalidInput, match="from 0 to 2"):
        from_rows([[5, {"indices": [3], "values": [1]}]], schema)


def test_libsvm_keeps_the_models_numbering_and_width():
    schema = uploaded("1 0:1 2:1").schema.select(["features"])
    expected = [{"features": {"indices": [1], "values": [5]}}]
    assert read("1:5 9:1", schema) == expected
    assert to_rows(conform(uploaded("1 1:5 9:1"), schema)) == expected
    assert to_rows(from_rows([[0, 5, 0]], schema)) == expected


def test_a_model_of_unnamed_columns_takes_them_with_or_without_the_target():
    schema = uploaded("ham\tsee you at the game\nspam\twin a prize now\nham\tok").schema
    schema = schema.select(["column_2"])
    for text in ("call me", "ham\tcall me"):
        assert read(text, schema) == [{"column_2": "call me"}]


def test_serving_json_does_not_load_polars():
    script = (
        "import sys, app.tables.read, app.tables.conform, app.tables.stored; print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"polars", "scipy.sparse"} & set(loaded)


@pytest.mark.parametrize(
    ("text", "expected", "note"),
    [
        ("a,b\n1,2\n,\n3,4\n", [1, None, 3], "missing values: the empty line 3"),
        ("a,b\r\n,\r\n3,4\r\n,\r\n", [None, 3, None], "lines 2, 4"),
        ("a,b\r1,2\r,\r3,4\r", [1, None, 3], "line 3"),
        ('a,b\n1,"x\n\ny"\n,\n3,z', [1, None, 3], "line 5"),
        (",\n1,2\n", [None, 1], "line 1"),
        ("a,b\n1,2\n\n3,4\n", [1, 3], "no answer: the empty line 3"),
        ("a,b\n1,2\n,\n3,4\n,\n,\n", [1, 3], "no answer: the empty lines 3, 5, 6"),
        ("id,a,b\nx,1,2\n,,\ny,3,4\n", [1, 3], "no answer"),
        ("Report\na,b\n1,2\n,\n3,4\n", [1, 3], "no answer"),
        ("a,b\n1,2\n3,4\nTotal,6\n", [1, 3], "Line 4 was left out as a row of totals"),
        ("a,b\nkg,cm\n1,2\n3,4\n", [1, 3], "units"),
        ("a\n\n1\n\n\n3\n", [None, 1, None, None, 3], "lines 2, 4, 5"),
        ('a\n1\n""\n3\n\n', [1, None, 3], "no answer: the empty line 5"),
        ("a\n1\n\n2\n\n3\n", [1, 2, 3], "no answer"),
        (excel(pd.DataFrame({"a": [1, None, 3]})), [1, None, 3], "row 3"),
    ],
)
def test_empty_records_keep_their_place_and_what_is_left_out_is_noted(text, expected, note):
    content = text.encode() if isinstance(text, str) else text
    schema = uploaded("a,b\n1,x").schema
    is_wide = isinstance(text, str) and "," in text
    table = read_as(content, schema if is_wide else schema.select(["a"]), ReadOptions())
    assert [row["a"] for row in to_rows(table)] == expected
    assert note in " ".join(table.notes)


def test_the_answer_says_which_rows_it_leaves_out(api, model):
    answer = ok(api.post(f"/v1/models/{model['name']}/predict", content=BODIES["title and totals"]))
    assert "Line 6 was left out as a row of totals." in answer["notes"]


def test_a_feed_does_not_learn_a_row_of_totals():
    content = b"a,y\n1,2\n,\n3,4\n"
    assert read_raw(content + b"Total,6\n", ReadOptions()).columns[1].tolist() == [2, 4]
    assert read_raw(content, ReadOptions(), answered=True).rows == 3


@pytest.mark.parametrize("count", [1, 3000])
def test_a_json_row_that_lacks_a_feature_is_refused_in_any_wrapping(api, model, count):
    rows = [CLEAN[0]] * count + [{key: cell for key, cell in CLEAN[0].items() if key != "zip"}]
    for body in (json.dumps(rows), "\n".join(map(json.dumps, rows))):
        detail = refusal(api.post(f"/v1/models/{model['name']}/predict", content=body))
        assert f'Row {count + 1} lacks the column "zip"' in detail


def test_a_unit_may_be_repeated_or_left_off_but_not_changed():
    schema = uploaded("w;n\n1,5 kg;1\n12 kg;2").schema
    assert [row["w"] for row in read("w;n\n2,5kg;1\n3;2", schema)] == [2.5, 3]
    assert from_rows([["4 kg", 1]], schema).values("w").tolist() == [4]
    with pytest.raises(InvalidInput, match='"500 g" is not a number'):
        from_rows([["500 g", 1]], schema)
    with pytest.raises(InvalidInput, match='is in "g"'):
        conform(uploaded("w,n\n500 g,1\n20 g,2"), schema)


def test_a_feed_leaves_out_row_numbers_and_refuses_a_doubtful_comma():
    assert read_raw(b",a,y\n7,1,2\n3,3,4\n", ReadOptions()).names == ["a", "y"]
    with pytest.raises(InvalidInput, match="decimal=comma"):
        read_raw(b"a;y\n1,500;2\n2,500;4\n", ReadOptions())
