"""Each limit on a file refuses it before the memory is spent."""

import gzip
import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from app.errors import TooLarge
from app.tables import limits
from app.tables.options import ReadOptions
from app.tables.read import read_table
from tests.tables.test_formats import TOO_LARGE

MOST_GROWTH = 400 * 2**20
READER = """
import json, sys
from pathlib import Path
import app.tables.formats.detect
from app.errors import TooLarge
from app.tables.options import ReadOptions
from app.tables.read import read_table

def peak():
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])

before, found = peak(), {}
for path in map(Path, sys.argv[1:]):
    try:
        read_table(path, ReadOptions(), scratch=lambda: path.with_suffix(".scratch")).table
    except TooLarge:
        found[path.name] = peak() - before
print(json.dumps(found))
"""
FILES = {name: make for name, make in TOO_LARGE.items() if name != "packed often"} | {
    "long row": lambda: b"a,b\n1," + b"x" * (limits.MOST_ROW_BYTES + 1),
    "repeated rows": lambda: pd.DataFrame({"a": np.zeros(2**25 + 1, bool)}).to_parquet(
        compression="zstd", row_group_size=2**26
    ),
}


def test_each_limit_refuses_within_a_cap_on_memory(tmp_path):
    for name, make in FILES.items():
        content = make()
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    command = [sys.executable, "-c", READER, *(str(tmp_path / name) for name in FILES)]
    growth = json.loads(
        subprocess.run(command, capture_output=True, check=True, timeout=120).stdout
    )
    assert growth.keys() == FILES.keys()
    assert max(growth.values()) < MOST_GROWTH, growth


def test_only_formats_that_are_read_whole_are_limited_by_memory(monkeypatch):
    monkeypatch.setattr(limits, "usable_bytes", lambda: 2**15)
    frame, array = pd.DataFrame({"a": np.arange(3000.0), "b": 1}), io.BytesIO()
    np.save(array, frame.to_numpy())
    for content in (frame.to_json().encode(), gzip.compress(array.getvalue())):
        with pytest.raises(TooLarge, match="Send CSV, Parquet or JSON Lines"):
            read_table(content, ReadOptions())
    for content in (frame.to_csv().encode(), frame.to_parquet()):
        assert read_table(content, ReadOptions()).table.rows == 3000
