"""A CSV uploaded over HTTP (sent, read, profiled and synced) against a bare parse of it."""

import tempfile
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from benchmarks import servers
from benchmarks.goals import OURS, Verdict, within
from benchmarks.harness import Case, Contender
from benchmarks.tables import csv, customers

POLARS = "polars, parse only"
MEGABYTE = 2**20
# What any request that commits to disk takes, however small its file.
SECONDS_OF_A_REQUEST = 0.01


@contextmanager
def saved(content):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        path.write_bytes(content)
        yield path


def memory_within_three_files(found, quality):
    ratio = found[OURS].growth / found[OURS].quality
    return Verdict(f"memory growth within 3x of the file: {ratio:.2f}x", ratio <= 3)


def upload_case(rows, columns, *goals):
    ours = Contender(
        lambda held: held[0].api.upload(held[1]),
        lambda dataset, held: len(held[1]) / MEGABYTE,
        start=servers.holding(servers.fitserve),
        runs=4,
    )
    return Case(
        f"{rows:,} x {columns} CSV",
        lambda: csv(customers(rows, columns - 1)),
        "file MB",
        {OURS: ours, POLARS: Contender(pl.read_csv, start=saved, runs=4)},
        goals,
    )


CASES = [
    upload_case(1_000_000, 21, within(3, POLARS), memory_within_three_files),
    upload_case(10_000, 785, within(3, POLARS), memory_within_three_files),
    upload_case(1_000, 21, within(3, POLARS, plus=SECONDS_OF_A_REQUEST)),
]
