"""The parsers that fitserve wrote, each as a function of bytes, with inputs to start from.

A target returns, or raises one of `REFUSALS`. Anything else is a fault.
"""

import gzip
import io
import json
import zipfile
from contextlib import suppress
from functools import partial

import numpy as np
import orjson
import pandas as pd
import scipy
from pydantic import ValidationError

from app import offline
from app.errors import InvalidInput, TooLarge
from app.ml.prepare.formulas import parse
from app.serving.kserve_tensors import JSON_LENGTH_HEADER, decode
from app.tables.dates import date_readings, moment_text, numbered_moment, time_of_day
from app.tables.numbers import is_code, number_readings, unit_of
from app.tables.options import ReadOptions
from app.tables.profile import Profile
from app.tables.read import read_as, read_raw, read_table
from app.tables.rows import from_rows, to_rows
from app.tables.stored import StoredTable
from app.tables.writing import write_table
from tests.support.tables import houses

REFUSALS = (InvalidInput, TooLarge)
ROWS = [
    {"n": 1.5, "c": "a", "b": True, "d": "2024-01-31", "t": "one two three", "v": [1, 2]},
    {"n": None, "c": "b", "b": False, "d": "31 Jan 2024", "t": "four five six", "v": [3, 4]},
]
SCHEMA = read_table(json.dumps(ROWS).encode(), ReadOptions()).table.schema
FRAME = pd.DataFrame(ROWS)
TEXTS = [
    FRAME.to_csv(index=False),
    'Title\n\na;b;c\nkg;m;\n1,5;"x ""y""";1/2/2024\n2,5;z;25/2/2024\n3;z;Jan-24\nTotal;7;\n',
    "| a | b |\n|---|---|\n| $1,200 | 12 kg |\n| (45) | 007 |\n",
    "sep=\t\na\t\tb\r\nx\ty\tz\r\n1\t2\t10:30\r\n4\t5\r\n6\t7\r\n",
    "a  b c\n1  'x y'\n# note\n2  NA\n",
]
CELLS = ["1.234,5", "($1,200)", "1e-3%", "12 kg", "1/31/24 6:05 PM EST", "2024年1月31日", "Jan-24"]


def upload(content, **options):
    """Whatever is accepted must be stored, described and read back."""
    reading, profile, file = read_table(content, ReadOptions(**options)), Profile(), io.BytesIO()
    write_table(reading.rows, profile.watching(reading.blocks), file)
    orjson.dumps([profile.columns(), reading.notes, reading.detected])
    stored = StoredTable(lambda start, stop: file.getvalue()[start:stop])
    orjson.dumps(to_rows(stored.read(0, 10)))


def text(content):
    with suppress(*REFUSALS):
        read_as(content, SCHEMA, ReadOptions())
    with suppress(*REFUSALS):
        read_raw(content, ReadOptions(), answered=True)
    upload(content)


def cell(content):
    written = content.decode(errors="ignore")
    unit_of(written), is_code(written)
    numbers = [number for number in number_readings(written) if number is not None]
    for moment in (*date_readings(written), time_of_day(written), *map(numbered_moment, numbers)):
        if moment is not None:
            moment_text(moment)


def rows(content):
    with suppress(orjson.JSONDecodeError):
        if isinstance(given := orjson.loads(content), list) and given:
            to_rows(from_rows(given, SCHEMA))


def formula(content):
    parse(content.decode(errors="ignore")).evaluate(lambda name: np.arange(3.0))


def tensors(content):
    with suppress(ValidationError):  # which the service answers with 422
        decode(content, {JSON_LENGTH_HEADER: str(len(content.partition(b"\n")[0]) + 1)})


def bundle(exported, content):
    """The input says what to overwrite and where, since a zip's checksums would catch the rest."""
    target, offset, patch = content[:1], int.from_bytes(content[1:3]), content[3:]

    def patched(packed, path):
        file = io.BytesIO()
        with zipfile.ZipFile(io.BytesIO(packed)) as source, zipfile.ZipFile(file, "w") as copy:
            for position, name in enumerate(source.namelist()):
                member = source.read(name)
                if position == path % len(source.namelist()):
                    start = offset % len(member)
                    member = (
                        patched(member, path // len(source.namelist()))
                        if member.startswith(b"PK")
                        else member[:start] + patch + member[start + len(patch) :]
                    )
                copy.writestr(name, member)
        return file.getvalue()

    packed = exported[offset % len(exported)]
    offline.load(patched(packed, int.from_bytes(target))).predict(houses(2).to_dict("records"))


def written(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def tensor(datatype, raw):
    given = {"name": "x", "shape": [2], "datatype": datatype}
    given["parameters"] = {"binary_data_size": len(raw)}
    return json.dumps({"inputs": [given]}).encode() + b"\n" + raw


def targets():
    """Each with its first inputs."""
    matrices = {"X": np.eye(3), "y": np.arange(3), "s": scipy.sparse.csc_array(np.eye(3))}
    lines = "\n".join(map(json.dumps, ROWS))
    sparse = '[{"s": {"indices": [0, 7], "values": [1, 2]}, "o": {"p": 1}}]'
    octave = "# name: X\n# type: matrix\n# rows: 2\n# columns: 2\n 1 2\n 3 4\n"
    octave += "# name: s\n# type: sparse matrix\n# nnz: 1\n# rows: 2\n# columns: 2\n1 1 5\n"
    texts = {
        "delimited": (text, TEXTS),
        "json": (text, [json.dumps(ROWS), lines, sparse, FRAME.to_json(), "[[1, 2], [3, 4]]"]),
        "libsvm": (text, ["1 1:0.5 7:2\n-1 qid:3 2:1e3 # note\n"]),
        "octave": (partial(upload, format="octave"), [octave]),
        "cells": (cell, CELLS),
        "rows": (rows, [json.dumps(ROWS), json.dumps([list(row.values()) for row in ROWS])]),
        "formulas": (formula, ["log(a + 1) ^ -2 / max(`b c`, 1e3)"]),
    }
    return {
        name: (run, [each.encode() for each in seeds]) for name, (run, seeds) in texts.items()
    } | {
        "parquet": (upload, [FRAME.to_parquet(compression=None)]),
        "arrow": (upload, [written(partial(FRAME.to_feather, compression="uncompressed"))]),
        "workbook": (upload, [written(FRAME.to_excel)]),
        "matlab": (upload, [written(lambda file: scipy.io.savemat(file, matrices))]),
        "numpy": (
            upload,
            [
                written(lambda file: np.save(file, np.eye(2))),
                written(lambda file: np.save(file, np.array([(1, "a")], "i4,U2"))),
                written(lambda file: np.savez(file, X=np.eye(2))),
            ],
        ),
        "archives": (upload, [gzip.compress(TEXTS[0].encode())]),
        "tensors": (tensors, [tensor("FP32", bytes(8)), tensor("BYTES", bytes(8))]),
    }
