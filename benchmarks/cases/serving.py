"""Predictions over HTTP from a logistic model, on one worker."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress

import httpx
import numpy as np
import pandas as pd

from benchmarks.load import post_repeatedly
from tests.support.service import Service, free_port
from tests.support.tables import ENDLESS

NUMBERS = [f"number_{index}" for index in range(20)]
CATEGORIES = [f"category_{index}" for index in range(4)]
LEVELS = [f"level {index}" for index in range(8)]
FEATURES = {"numbers": NUMBERS, "mixed": NUMBERS + CATEGORIES}
BATCH_ROWS = 10_000


def customers() -> pd.DataFrame:
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(BATCH_ROWS, len(NUMBERS))).round(4), columns=NUMBERS)
    y = table.sum(axis=1) + random.normal(0, 3, BATCH_ROWS) > 0
    categories = {name: random.choice(LEVELS, BATCH_ROWS) for name in CATEGORIES}
    return table.assign(**categories, y=y.astype(int))


@contextmanager
def peer_service():
    port = free_port()
    command = [
        sys.executable,
        "-m",
        "uvicorn",
        "benchmarks.sklearn_service:app",
        "--port",
        str(port),
    ]
    process = subprocess.Popen([*command, "--no-access-log", "--log-level", "warning"])
    try:
        for _ in range(300):
            with suppress(httpx.TransportError):
                httpx.get(f"http://127.0.0.1:{port}/docs")
                break
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}"
    finally:
        process.terminate()
        process.wait()


def batch_seconds(url: str, rows: list[dict]) -> float:
    content, times = json.dumps({"rows": rows}), []
    with httpx.Client(headers={"Content-Type": "application/json"}) as client:
        for _ in range(7):
            start = time.perf_counter()
            client.post(url, content=content).raise_for_status()
            times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    table = customers()
    with tempfile.TemporaryDirectory() as folder, Service(folder) as ours, peer_service() as peer:
        dataset = ours.api.upload(table)
        for name, features in FEATURES.items():
            ours.api.train(dataset, model=name, target="y", features=features)
            rows = table[features].to_dict("records")
            urls = [f"{base}/v1/models/{name}/predict" for base in (ours.url, peer)]
            batches = [batch_seconds(url, rows) for url in urls]
            loads = [post_repeatedly(url, {"rows": rows[:1]}) for url in urls]
            for who, load, batch in zip(
                ("fitserve", "FastAPI + scikit-learn"), loads, batches, strict=True
            ):
                ratio = loads[0].per_second / load.per_second
                print(
                    f"| one row, {name} | {who} | {load.per_second:,.0f}/s | {ratio:.1f}x "
                    f"| p99 {load.p99_milliseconds:.1f} ms | |\n"
                    f"| {BATCH_ROWS:,} JSON rows, {name} | {who} | {batch:.3g} s "
                    f"| {batch / batches[0]:.1f}x | | |"
                )
        request = {
            "dataset": dataset["id"],
            "model": "m",
            "target": "number_0",
            "algorithm": ENDLESS,
        }
        ours.api.post("/v1/jobs/train?wait=3", json=request).raise_for_status()
        load = post_repeatedly(urls[0], {"rows": rows[:1]})
        print(
            f"| one row, while a job trains | fitserve | {load.per_second:,.0f}/s | "
            f"| p99 {load.p99_milliseconds:.1f} ms | |"
        )
