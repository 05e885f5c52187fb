import io
import json
import struct
import zipfile
import zlib
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.errors import InvalidInput, TooLarge
from app.files.albums import Album
from app.files.kinds import inspect
from benchmarks.fonts import dot_matrix
from tests.support.images import encoded, upload_file, zipped
from tests.support.service import fresh_name, ok, refusal

PIXELS = np.arange(20 * 60).reshape(20, 60).astype(np.uint8)
PNG = encoded(PIXELS)


def claiming(width, height):
    """A small PNG whose header gives this size."""
    header = b"IHDR" + struct.pack(">II", width, height) + PNG[24:29]
    return PNG[:12] + header + struct.pack(">I", zlib.crc32(header)) + PNG[33:]


def labelled(table):
    return zipped({"a.png": PNG, "labels.csv": table})


@pytest.mark.parametrize(
    ("content", "facts"),
    [
        (dot_matrix(), {"kind": "font", "family": "Dot Matrix Regular"}),
        ("\ufeffnorth\r\nsüd\n\nnorth\n".encode(), {"kind": "word_list", "words": 2}),
        (encoded(PIXELS, "WebP"), {"kind": "image", "width": 60, "height": 20}),
        (
            zipped({"a.png": PNG, "b/c": PNG, "__MACOSX/._a.png": "x", ".DS_Store": "x"}),
            {"kind": "images", "images": 2, "notes": []},
        ),
        (labelled("file,text\na.png,7"), {"kind": "labelled_images", "images": 1, "words": 1}),
    ],
    ids=lambda value: value["kind"] if isinstance(value, dict) else "",
)
def test_a_file_is_known_by_its_content(api, content, facts):
    stored = upload_file(api, content)
    assert stored.items() >= (facts | {"bytes": len(content)}).items()


def test_a_file_is_listed_found_by_id_or_name_and_deleted(api):
    name = fresh_name()
    first = api.post("/v1/files", files={"file": (f"{name}.ttf", dot_matrix())})
    second = ok(api.post("/v1/files", params={"name": name}, content=PNG))
    assert (first.status_code, first.json()["name"]) == (201, name)
    assert ok(api.get(first.headers["location"])) == first.json()
    assert ok(api.get(f"/v1/files/{name}")) == second
    assert ok(api.get("/v1/files?limit=2"))["items"] == [second, first.json()]
    assert api.delete(f"/v1/files/{name}").status_code == 204
    assert ok(api.get(f"/v1/files/{name}")) == first.json()
    assert "No file" in refusal(api.get(f"/v1/files/{second['id']}"), 404)


def test_a_repeated_upload_stores_one_file(api):
    key = {"Idempotency-Key": fresh_name()}
    first, again = (ok(api.post("/v1/files", content=PNG, headers=key)) for _ in range(2))
    assert first == again == ok(api.get("/v1/files?limit=1"))["items"][0]
    assert "different request" in refusal(api.post("/v1/files", content=b"word", headers=key))


REFUSED = {
    '"sent" is empty': b"",
    '"sent" is of no known kind': bytes(range(2, 200)),
    '"sent" is a GIF file': encoded(PIXELS, "GIF"),
    '"sent" is a PDF file': b"%PDF-1.7 words",
    '"sent" is a HEIC or AVIF file': b"\0\0\0\x18ftypheic",
    '"sent" is a damaged font': dot_matrix()[:200],
    '"sent" is a damaged PNG': PNG[:60],
    "zip is damaged": labelled("file,text\na.png,7")[:-30],
    'holds only "font.ttf"': zipped({"font.ttf": dot_matrix()}),
    "holds nothing": zipped({zipfile.ZipInfo(""): PNG}),
    "unusual compression": zipped({"a.png": PNG}, zipfile.ZIP_BZIP2),
    '"b.png" is a damaged PNG': zipped({"a.png": PNG, "b.png": PNG[:60]}),
    'no column "file"': labelled("picture,text\na.png,7"),
    '"text" is required': labelled("file,reading\na.png,7"),
    'names "b.png"': labelled("file,text\nb.png,7"),
    'names "../a.png"': labelled("file,text\n../a.png,7"),
    "each needs a `box`": labelled("file,text\na.png,7\na.png,8"),
    "four numbers": labelled('file,text,box\na.png,7,"[1,2,3]"'),
    "at least one wide": labelled('file,text,box\na.png,7,"[0.1,0.1,0.3,0.3]"'),
    'outside "a.png", which is 60 x 20': labelled('file,text,box\na.png,7,"[5,20,9,9]"'),
    "one box for each character": labelled('file,text,char_boxes_xywh\na.png,78,"[[1,2,3,4]]"'),
}


@pytest.mark.parametrize("expected", REFUSED)
def test_a_wrong_file_is_refused_by_name(api, expected):
    assert expected in refusal(api.post("/v1/files?name=sent", content=REFUSED[expected]))


CROWDED_ROW = json.dumps({"file": "a.png", "words": [{"text": "7"}] * 1000}) + "\n"
PAST_A_LIMIT = {
    "67,108,864 pixels": lambda: claiming(9000, 8000),
    "16,384 on a side": lambda: claiming(20_000, 1),
    "Scale it down": lambda: claiming(10**6, 10**6),
    "100 scans": lambda: encoded(PIXELS, "JPEG") + b"\xff\xda\x00" * 100,
    "pixels in all": lambda: zipped({f"{at}.png": claiming(8000, 8000) for at in range(40)}),
    "unpacks to more than": lambda: zipped({"a.png": PNG + bytes(2**27)}),
    "over 64 MB": lambda: zipped({"a.png": PNG + bytes(2**26)}),
    "over 20,000 files": lambda: zipped({"a.png": PNG}) + b"PK\x01\x02" * 60_001,
    "over 50,000 rows": lambda: labelled("file,text\n" + "a.png,7\n" * 50_001),
    "over 50,000 words": lambda: zipped({"a.png": PNG, "labels.jsonl": CROWDED_ROW * 51}),
    "at most 8 MB": lambda: b"word\n" * 2**21,
    "font of over 32 MB": lambda: dot_matrix() + bytes(2**25),
}


@pytest.mark.parametrize("expected", PAST_A_LIMIT)
def test_what_is_past_a_limit_is_refused(api, expected):
    assert expected in refusal(api.post("/v1/files", content=PAST_A_LIMIT[expected]()), 413)


@given(st.sampled_from([dot_matrix(), labelled("file,text\na.png,7")]), st.data())
def test_a_damaged_font_or_zip_is_taken_or_refused(content, data):
    at = data.draw(st.integers(4, len(content)))
    damaged = content[:at] + data.draw(st.binary(min_size=4, max_size=4)) + content[at + 4 :]
    with suppress(InvalidInput, TooLarge):
        assert inspect(damaged, "it")["kind"] in ("font", "images", "labelled_images")


def as_excel(table):
    table.to_excel(file := io.BytesIO(), index=False)
    return file.getvalue()


WRITERS = {
    "csv": lambda table: table.to_csv(index=False),
    "tsv": lambda table: table.to_csv(index=False, sep="\t"),
    "json": lambda table: table.to_json(orient="records"),
    "jsonl": lambda table: table.to_json(orient="records", lines=True),
    "parquet": lambda table: table.to_parquet(),
    "xlsx": as_excel,
}


def labels_in(rows, format):
    table = WRITERS[format](pd.DataFrame(rows))
    album = Album(zipped({"set/a.png": PNG, "set/b/c.png": PNG, f"set/labels.{format}": table}))
    return {
        name: [(word.text, word.box, word.characters) for word in words]
        for name, words in album.labels.items()
    }


@pytest.mark.parametrize("format", WRITERS)
@pytest.mark.parametrize("texts", [("007", "1.50"), ("NA", "true"), ("01/02/24", "1e5")])
def test_a_label_stays_the_text_that_it_is(format, texts):
    rows = [{"File": "a.png", "Text": texts[0]}, {"File": "b\\c.png", "Text": texts[1]}]
    assert labels_in(rows, format) == {
        "set/a.png": [(texts[0], None, [])],
        "set/b/c.png": [(texts[1], None, [])],
    }


@pytest.mark.parametrize("format", WRITERS)
@pytest.mark.parametrize(
    "box",
    [{"box": [1, 2, 30, 10]}, {"box_ltrb": [1, 2, 31, 12]}, dict(x=1, y=2, width=30, height=10.2)],  # noqa: C408
    ids=["box", "edges", "columns"],
)
def test_boxes_are_read_in_every_shape(format, box):
    cuts = [[1, 2, 9, 10], [15, 2, 9, 10]]
    rows = [
        {"file": "a.png", "text": text, "char_boxes_xywh": cuts} | box for text in ("ab", "c d")
    ]
    rows.append({"file": "b/c.png", "text": "whole"})
    place = ((1, 2, 30, 10), list(map(tuple, cuts)))
    assert labels_in(rows, format) == {
        "set/a.png": [("ab", *place), ("c d", *place)],
        "set/b/c.png": [("whole", None, [])],
    }


def test_what_is_left_out_of_a_zip_is_noted(api):
    row = json.dumps({"file": "a.png", "words": [{"text": "7", "box": [1, 2, 3, 4]}]})
    members = {"a.png": PNG, "b.png": PNG, "labels.jsonl": row, "README": "Read\nme"}
    stored = upload_file(api, zipped(members))
    assert (stored["images"], stored["words"]) == (1, 1)
    assert stored["notes"] == [
        'Left out "README": no image and no table of labels.',
        'Left out 1 image with no label: "b.png".',
    ]


def test_the_published_words_and_scenes_are_taken_as_they_are(api, shared):
    folder = shared / "ocr"
    paths = [path for path in folder.rglob("*") if path.is_file()]
    stored = upload_file(api, zipped({str(p.relative_to(shared)): p.read_bytes() for p in paths}))
    assert (stored["images"], stored["words"]) == (198 + 6, 198 + 26)
