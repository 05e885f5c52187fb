"""Every format gives the same table, and says so clearly when it cannot."""

import bz2
import gzip
import io
import json
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
import scipy.io
import scipy.sparse
import xlwt

from app.errors import TooLarge
from app.tables import limits
from app.tables.options import ReadOptions
from app.tables.read import read_table
from app.tables.rows import to_rows
from tests.support.service import ok, refusal

FRAME = pd.DataFrame(
    {
        "size": [1.5e-12, None, 3.0],
        "zip": ["00501", "10001", None],
        "sold": [True, False, True],
        "day": pd.to_datetime(["2024-01-31", "2024-02-01", "2024-02-29"]),
    }
)
ROWS = [
    {"size": 1.5e-12, "zip": "00501", "sold": True, "day": "2024-01-31T00:00:00Z"},
    {"size": None, "zip": "10001", "sold": False, "day": "2024-02-01T00:00:00Z"},
    {"size": 3, "zip": None, "sold": True, "day": "2024-02-29T00:00:00Z"},
]
CSV = FRAME.to_csv(index=False).encode()
X = np.array([[1.0, 0, 2], [0, 0, 3.5]])
DENSE = [{"X": [1, 0, 2], "y": 1}, {"X": [0, 0, 3.5], "y": -1}]
SPARSE = [{"indices": [0, 2], "values": [1, 2]}, {"indices": [2], "values": [3.5]}]


def rows_of(api, content, **options):
    dataset = api.upload(content, **options)
    return ok(api.get(f"/v1/datasets/{dataset['id']}/rows"))["items"]


def refused(api, content, status=422, **options):
    return refusal(api.post("/v1/datasets", params=options, content=content), status)


def written(write, *arguments, **options):
    file = io.BytesIO()
    write(file, *arguments, **options)
    return file.getvalue()


def zipped(members):
    def write(file):
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in members.items():
                archive.writestr(name, content)

    return written(write)


def xls(file):
    book = xlwt.Workbook()
    sheet = book.add_sheet("data")
    for row, cells in enumerate([list(ROWS[0]), *(each.values() for each in ROWS)]):
        for column, cell in enumerate(cells):
            sheet.write(row, column, cell)
    book.save(file)


def arrow_stream(file):
    table = pa.Table.from_pandas(FRAME)
    with pa.ipc.new_stream(file, table.schema) as writer:
        writer.write_table(table)


def parquet(**columns):
    return written(lambda file: pyarrow.parquet.write_table(pa.table(columns), file))


def pandas_json(orient):
    return FRAME.to_json(orient=orient, date_format="iso", double_precision=15)


FILES = {
    "csv gzip": lambda: gzip.compress(CSV),
    "csv bzip2": lambda: bz2.compress(CSV),
    "csv zip": lambda: zipped({"a/b.csv": CSV, "__MACOSX/a/._b.csv": b"\0", ".DS_Store": b"\0"}),
    "xlsx": lambda: written(FRAME.to_excel, index=False, startrow=2, startcol=1),
    "xlsx zip": lambda: zipped({"book.xlsx": written(FRAME.to_excel, index=False)}),
    "xls": lambda: written(xls),
    "ods": lambda: written(FRAME.to_excel, index=False, engine="odf"),
    "parquet": lambda: written(FRAME.set_axis([5, 3, 9]).astype({"zip": "category"}).to_parquet),
    "arrow file": lambda: written(FRAME.to_feather),
    "arrow stream": lambda: written(arrow_stream),
    "json rows": lambda: json.dumps({"rows": ROWS}, indent=2),
    "json array": lambda: json.dumps(ROWS).replace("null", "NaN"),
    "json lists": lambda: json.dumps([list(ROWS[0]), *(list(row.values()) for row in ROWS)]),
    "json columns": lambda: json.dumps({name: [row[name] for row in ROWS] for name in ROWS[0]}),
    "json from pandas": lambda: pandas_json("columns"),
    "json split": lambda: pandas_json("split"),
    "jsonl": lambda: "\r\n".join(map(json.dumps, ROWS)) + "\r\n\r\n",
}


@pytest.mark.parametrize("name", FILES)
def test_format_is_told_from_content(api, name):
    content = FILES[name]()
    assert api.upload(content)["detected"]["format"] == name.split()[0]
    assert rows_of(api, content) == ROWS


@pytest.mark.parametrize("name", [name for name in FILES if name != "jsonl"])
def test_a_file_cut_short_is_refused(api, name):
    content = FILES[name]()
    assert refused(api, content[: len(content) // 3])


def test_the_sheet_with_the_table_is_read_unless_another_is_named(api):
    def write(file):
        with pd.ExcelWriter(file) as book:
            pd.DataFrame({"About": ["Made in May"]}).to_excel(book, sheet_name="Cover", index=False)
            FRAME.to_excel(book, sheet_name="Sales", index=False)

    book = written(write)
    assert rows_of(api, book) == ROWS
    assert rows_of(api, book, sheet="1") == [{"About": "Made in May"}]
    assert 'Did you mean "Sales"?' in refused(api, book, sheet="sale")


def test_nested_objects_and_vectors(api):
    rows = [
        {"user": {"age": 30 + at}, "dense": X[at].tolist(), "sparse": SPARSE[at], "id": 2**63 - at}
        for at in (0, 1)
    ]
    expected = [{"user.age": row["user"]["age"]} | row for row in rows]
    expected = [{name: cell for name, cell in row.items() if name != "user"} for row in expected]
    assert rows_of(api, rows) == expected
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    assert (
        rows_of(api, parquet(**columns | {"id": pa.array(columns["id"], pa.uint64())})) == expected
    )
    uneven = json.dumps([{"v": [1, 2]}] * 5 + [{"v": [1]}])
    assert 'Row 6, column "v"' in refused(api, uneven)


def test_matlab_variables(api):
    variables = {"X": X, "y": [1, -1], "Xval": scipy.sparse.csc_array(X), "yval": [[5], [6]]}
    content = written(scipy.io.savemat, variables, do_compression=True)
    assert rows_of(api, content) == DENSE
    assert '"Xval", "yval"' in api.upload(content)["notes"][0]
    picked = rows_of(api, content, variables="X:Xval,y:yval")
    assert picked == [{"X": SPARSE[0], "y": 5}, {"X": SPARSE[1], "y": 6}]
    assert 'Did you mean "Xval"?' in refused(api, content, variables="X:Xvall")
    assert "X is 2x3" in refused(api, written(scipy.io.savemat, {"X": X, "y": [1, 2, 3]}))
    assert "-v7" in refused(api, b"MATLAB 7.3 MAT-file" + bytes(600))
    assert "real numbers" in refused(api, written(scipy.io.savemat, {"X": X * 1j}))


def test_octave_text(api):
    text = (
        "# Created by Octave 9\n# name: X\n# type: matrix\n# rows: 2\n# columns: 3\n"
        " 1 0 2\n 0 0 3.5\n\n\n# name: y\n# type: int32 matrix\n# ndims: 2\n 2 1\n  1\n  -1\n\n\n"
        "# name: rate\n# type: scalar\n0.5\n"
    )
    assert rows_of(api, text) == DENSE
    assert rows_of(api, text.replace("3.5", "NA"))[1]["X"] == [0, 0, None]
    assert "should have 6 numbers" in refused(api, text.replace(" 3.5", ""))


def test_numpy_files(api):
    assert rows_of(api, written(np.save, X))[1] == {"column_1": 0, "column_2": 0, "column_3": 3.5}
    assert rows_of(api, written(np.save, np.ones((1, 2, 2), np.uint8))) == [{"column_1": [1] * 4}]
    records = np.array([(2**60 + 1, "a")], [("id", "i8"), ("kind", "U1")])
    assert rows_of(api, written(np.save, records)) == [{"id": 2**60 + 1, "kind": "a"}]
    assert rows_of(api, written(np.savez, X=X, y=[1, -1])) == DENSE
    sparse = written(scipy.sparse.save_npz, scipy.sparse.csr_array(X))
    assert rows_of(api, sparse) == [{"X": cell} for cell in SPARSE]
    assert "Python objects" in refused(api, written(np.save, np.array([{}], object)))


@pytest.mark.parametrize(
    "text",
    [
        "+1 1:1 3:2\n-1 3:3.5\n0\n",
        "# from zero\n1 qid:4 0:1 2:2 # a remark\r\n-1\t2:3.5 \r\n\r\n0",
        "1 3:2 1:1\n-1 3:3.5\n0",
    ],
)
def test_libsvm(api, text):
    features = [*SPARSE, {"indices": [], "values": []}]
    expected = [{"label": y, "features": x} for y, x in zip([1, -1, 0], features, strict=True)]
    assert rows_of(api, text) == expected


@pytest.mark.parametrize("line", ["1 2:x", "1 2:", "1 2 3:1", "1 -2:1", "1 2:3:4"])
def test_broken_libsvm_is_refused_by_line(api, line):
    assert "Line 3" in refused(api, f"1 1:1\n0 2:1\n{line}\n1 1:2\n")


@pytest.mark.parametrize(
    ("content", "part"),
    [
        (b"%PDF-1.7 ...", "not in a table format"),
        (b"<!DOCTYPE html><p>Not found</p>", "not in a table format"),
        (bytes(range(256)) * 4, "encoding"),
        (zipped({"a.csv": CSV, "b.csv": CSV}), '"a.csv", "b.csv"'),
        (b'{"a": 1}\n{"a": 2}\n{"a": }', "Line 3"),
        (b'{"rows": []}', "no rows"),
        (b'{"rows": [{}]}', "no columns"),
        (b'{"rows": [{"a": 1}, 5]}', "Row 2"),
        (b"[[1, 2], [3]]", "Row 2"),
        (parquet(image=[b"\xff"]), "raw bytes"),
        (b"MATLAB 5.0 MAT-", "cut short"),
    ],
    ids=range(11),
)
def test_what_is_no_table_is_refused(api, content, part):
    assert part in refused(api, content)


def far_cell(file):
    with pd.ExcelWriter(file) as book:
        FRAME.to_excel(book)
        book.sheets["Sheet1"]["XFD1048576"] = 1


TOO_LARGE = {
    "columns": lambda: b",".join([b"1"] * 20_002),
    "width": lambda: b"1 1:1 99999999999:1",
    "sparse width": lambda: json.dumps([{"v": {"indices": [10**12], "values": [1]}}]),
    "nesting": lambda: '{"a":' * 50 + "1" + "}" * 50,
    "deep lists": lambda: "[" * 100_000 + "]" * 100_000,
    "packing": lambda: gzip.compress(bytes(2**24)) * 200,
    "packed often": lambda: gzip.compress(gzip.compress(gzip.compress(CSV))),
    "sheet": lambda: written(far_cell),
    "empty cells": lambda: json.dumps([{f"c{at}": 1} for at in range(10_000)]),
    "short rows": lambda: (",".join(["1"] * 10_000) + "\n") * 40 + "1\n" * 50_000,
}


@pytest.mark.parametrize("name", TOO_LARGE)
def test_limits(api, name):
    assert refused(api, TOO_LARGE[name](), 413)


@pytest.mark.parametrize(
    "text",
    [
        '{"response": {"count": 2, "docs": [{"a": 1, "b": 2}, {"a": 3, "b": 4}]}}',
        '{"range": "A1:B3", "values": [["a", "b"], ["1", "2"], ["3", "4"]]}',
        '{\n  "a": 1,\n  "b": 2\n}\n{\n  "a": 3,\n  "b": 4\n}\n',
    ],
)
def test_json_as_services_and_jq_give_it(text):
    assert to_rows(read_table(text.encode(), ReadOptions()).table) == [
        {"a": 1, "b": 2},
        {"a": 3, "b": 4},
    ]


@pytest.mark.parametrize(
    "last",
    [
        {"n": None, "s": "null: 2", "t": None},
        {"n": 1, "s": "a", "t": True, "late": 5},
        {"n": 1, "s": "a", "other": 5},
        {"n": "oops", "s": "a", "t": True},
        {"n": 2**60 + 1, "s": "a", "t": True},
        {"n": 1, "s": {"inner": 1}, "t": True},
        {"n": 1, "s": 7, "t": 0},
    ],
)
def test_many_json_lines_read_as_their_array_does_however_they_end(last):
    rows = [{"n": at, "s": f"at:{at % 3}", "t": at % 2 == 0} for at in range(2000)] + [last]
    lines, array = (
        read_table(text.encode(), ReadOptions()).table
        for text in ("\n".join(map(json.dumps, rows)), json.dumps(rows))
    )
    assert lines.schema.model_dump() == array.schema.model_dump()
    assert to_rows(lines) == to_rows(array)


def packed(table, kind):
    file = io.BytesIO()
    if kind == "parquet":
        pyarrow.parquet.write_table(table, file, compression="zstd")
    else:
        options = pa.ipc.IpcWriteOptions(compression="zstd")
        with getattr(pa.ipc, f"new_{kind}")(file, table.schema, options=options) as writer:
            writer.write_table(table, max_chunksize=300)
    return file.getvalue()


@pytest.mark.parametrize("kind", ["parquet", "file", "stream"])
def test_compressed_columns_are_read_within_the_unpacked_limit(api, kind, monkeypatch):
    monkeypatch.setattr(limits, "FREELY_UNPACKED_BYTES", 2**20)
    assert rows_of(api, packed(pa.table(FRAME), kind)) == ROWS
    long = pa.array(["x" * 2**12] * 1000)
    for column in (pa.array([b"x" * 2**22]), long, long.dictionary_encode()):
        with pytest.raises(TooLarge, match="unpacks"):
            read_table(packed(pa.table({"a": column}), kind), ReadOptions())


def test_cells_merged_down_a_column_fill_their_rows(api):
    frame = pd.DataFrame({"city": ["Oslo", "Oslo", "Lima"], "shop": list("abc"), "n": [1, 2, 3]})
    file = io.BytesIO()
    frame.set_index(["city", "shop"]).to_excel(file)
    assert rows_of(api, file.getvalue()) == frame.to_dict("records")
