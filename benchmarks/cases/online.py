"""The online feed over HTTP, where every answer is on disk, beside two in-process learners."""

import io
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil

from benchmarks.harness import SHARED_DATA
from benchmarks.load import post_repeatedly
from tests.support.live import Live
from tests.support.service import Service, frame, ok

FEATURES = 20
BULK_ROWS = 100_000
LONG_RUN_EVENTS = 10_000_000
LONG_RUN_BATCH = 2000
KEYED = """
local sent = 0
request = function()
  sent = sent + 1
  wrk.headers["Idempotency-Key"] = "event-" .. sent
  %s
  return wrk.format()
end
"""
# 20 words a message, the commoner ones more often, from more than the vocabulary holds.
NEW_MESSAGE = """
  local words = {}
  for place = 1, 20 do
    local word, rank = "w", math.floor(200000 ^ math.random())
    while rank > 0 do word, rank = word .. string.char(97 + rank % 26), math.floor(rank / 26) end
    words[place] = word
  end
  wrk.body = '{"rows": [{"text": "' .. table.concat(words, " ") .. '", "y": ' .. sent % 2 .. "}]}"
"""


def line(case: str, who: str, figure: str, ratio: str = "", quality: str = "") -> None:
    print(f"| {case} | {who} | {figure} | {ratio} | {quality} | |", flush=True)


def events(count: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    X = random.normal(size=(count, FEATURES)).round(4)
    return frame(X, (random.logistic(size=count) < X @ random.normal(size=FEATURES)).astype(int))


def arrow(table: pd.DataFrame) -> bytes:
    file = io.BytesIO()
    table.to_feather(file, compression="uncompressed")
    return file.getvalue()


def one_row(service: Service) -> None:
    table, model, text = events(1000), Live.create(service.api), Live.create(service.api)
    body = {"rows": table[:1].to_dict("records")}
    trained = service.api.train(table, target="y")["name"]
    service.api.predict(trained, table[:1])
    model.learn(table)
    text.learn([{"text": "a first message", "y": label} for label in (0, 1)])
    run = partial(post_repeatedly, body=body, seconds=4)
    predicting = run(f"{service.url}/v1/models/{trained}/predict")
    loads = {
        "predict, trained version": predicting,
        "predict, live version": run(f"{service.url}{model.path}/predict"),
        "learn with a key, 20 numbers": run(f"{service.url}{model.path}/learn", script=KEYED % ""),
        "learn with a key, 20 words": run(
            f"{service.url}{text.path}/learn", script=KEYED % NEW_MESSAGE
        ),
    }
    for case, load in loads.items():
        share = f"{load.per_second / predicting.per_second:.2f} of predict's rate"
        p99 = f"p99 {load.p99_milliseconds:.1f} ms"
        line(f"one row: {case}", "fitserve", f"{load.per_second:,.0f}/s", share, p99)


def vowpal_wabbit(table: pd.DataFrame, target: str) -> tuple[float, float]:
    """Rows a second and accuracy. Its lines are written before the clock starts."""
    from vowpalwabbit import Workspace

    labels, features = table[target].to_numpy(), table.drop(columns=target)
    lines = [
        f"{2 * label - 1} | " + " ".join(f"{name}:{value}" for name, value in row.items())
        for label, row in zip(labels, features.to_dict("records"), strict=True)
    ]
    learner = Workspace("--loss_function logistic --quiet")
    start = time.perf_counter()
    for each in lines:
        learner.learn(each)
    seconds = time.perf_counter() - start
    learner, hits = Workspace("--loss_function logistic --quiet"), 0
    for each, label in zip(lines, labels, strict=True):
        hits += (learner.predict(each) > 0) == label
        learner.learn(each)
    return len(lines) / seconds, hits / len(lines)


def river(table: pd.DataFrame, target: str) -> tuple[float, float]:
    """Rows a second, counting the time in `learn_one` alone, and accuracy."""
    from river import linear_model, preprocessing

    learner = preprocessing.StandardScaler() | linear_model.LogisticRegression()
    hits, seconds = 0, 0.0
    for row, label in zip(
        table.drop(columns=target).to_dict("records"), table[target], strict=True
    ):
        hits += learner.predict_one(row) == label
        start = time.perf_counter()
        learner.learn_one(row, bool(label))
        seconds += time.perf_counter() - start
    return len(table) / seconds, hits / len(table)


PEERS: dict[str, Callable[[pd.DataFrame, str], tuple[float, float]]] = {
    "Vowpal Wabbit": vowpal_wabbit,
    "River": river,
}


def fed(service: Service, content: Any, target: str = "y") -> tuple[float, float]:
    model = Live.create(service.api, target=target)
    start = time.perf_counter()
    answer = ok(service.api.post(f"{model.path}/learn", content=content))
    return answer["learned"] / (time.perf_counter() - start), answer["metrics"]["accuracy"]


def bulk(service: Service) -> None:
    table = events(BULK_ROWS)
    bodies = {
        "CSV": table.to_csv(index=False).encode(),
        "JSON Lines": table.to_json(orient="records", lines=True).encode(),
        "Arrow": arrow(table),
    }
    found = {who: peer(table, "y") for who, peer in PEERS.items()}
    fastest = max(rate for rate, _ in found.values())
    for name, content in bodies.items():
        found[f"fitserve, {name}"] = max(fed(service, content) for _ in range(3))
    for who, (rate, accuracy) in found.items():
        ratio = f"{rate / fastest:.1f}x the fastest peer's rate"
        line("bulk feed", who, f"{rate:,.0f} rows/s", ratio, f"accuracy {accuracy:.4f}")


def electricity(service: Service) -> None:
    file = SHARED_DATA / "tables" / "elec.csv.gz"
    found = {who: peer(pd.read_csv(file), "class") for who, peer in PEERS.items()}
    found["fitserve"] = fed(service, file.read_bytes(), "class")
    for who, (_, accuracy) in found.items():
        line("Electricity, predict then learn", who, "", "", f"accuracy {accuracy:.4f}")


def long_run(service: Service) -> None:
    """Small requests with keys, so that the journal and the receipts are both at work."""
    model, content = Live.create(service.api), arrow(events(LONG_RUN_BATCH))
    process = psutil.Process(service.process.pid)
    for sent in range(LONG_RUN_BATCH, LONG_RUN_EVENTS + 1, LONG_RUN_BATCH):
        key = {"Idempotency-Key": f"batch-{sent}"}
        ok(service.api.post(f"{model.path}/learn", content=content, headers=key))
        if sent % (LONG_RUN_EVENTS // 5) == 0:
            disk = sum(file.stat().st_size for file in Path(service.folder).glob("fitserve.db*"))
            memory = sum(each.memory_info().rss for each in [process, *process.children(True)])
            sizes = f"{disk / 2**20:.1f} MB on disk, {memory / 2**20:.0f} MB in memory"
            line(f"after {sent:,} events", "fitserve", "", "", sizes)


def main() -> None:
    # With a lower bound on keys, the long run reaches it early, as a busy service would.
    parts = {one_row: {}, bulk: {}, electricity: {}, long_run: {"idempotency_keys": 500}}
    for part, settings in parts.items():
        with tempfile.TemporaryDirectory() as folder, Service(folder, **settings) as service:
            part(service)
