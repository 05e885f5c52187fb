"""Fills the cache of compiled kernels, by using every algorithm on a service of its own."""

import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from random import Random
from typing import Any

import httpx

from app.ml.online.registry import LEARNERS
from app.ml.registry import SETTINGS
from app.web.examples import ITEMS, RATINGS

ROWS = 300
TARGETS = {"regression": ["amount"], "classification": ["flag", "size"]}
# Dense and sparse designs have kernels of their own.
COLUMNS = {"numbers": ["a", "b", "kind"], "text": ["a", "b", "kind", "note"]}


def example(random: Random) -> dict[str, Any]:
    a, b, kind = random.gauss(0, 1), random.random(), random.choice("xyz")
    note = " ".join("".join(random.choices("bdgkpaeio", k=3)) for _ in range(8))
    amount = 2 * a + b + (kind == "x") + random.gauss(0, 0.5)
    size = "small" if amount < 0 else "medium" if amount < 2 else "large"
    return {
        "a": a,
        "b": b,
        "kind": kind,
        "note": note,
        "amount": amount,
        "flag": amount > 1,
        "size": size,
    }


@contextmanager
def service() -> Iterator[httpx.Client]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with (
        tempfile.TemporaryDirectory() as folder,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=600) as api,
    ):
        options = ["--host=127.0.0.1", f"--port={port}", f"--data-dir={folder}"]
        with subprocess.Popen([sys.executable, "-m", "app.cli.main", "serve", *options]) as process:
            try:
                while process.poll() is None:
                    with suppress(httpx.TransportError):
                        api.get("/health")
                        break
                    time.sleep(0.1)
                yield api
            finally:
                process.terminate()


def post(api: httpx.Client, path: str, **body: Any) -> Any:
    response = api.post(f"/v1/{path}", json=body)
    if not response.is_success or response.json().get("status", "succeeded") != "succeeded":
        sys.exit(f"{path} failed: {response.text}")
    return response.json()


def requests() -> Iterator[dict[str, Any]]:
    for name, params in SETTINGS.items():
        extra: Any = params.model_config["json_schema_extra"]
        for task in params.tasks:
            optional = {"task": task, "seconds": 1}
            algorithm = {"name": name} | {
                key: optional[key] for key in optional.keys() & params.model_fields
            }
            if task == "recommendation":
                yield {
                    "dataset": "ratings",
                    "target": "rating",
                    "algorithm": algorithm | extra["examples"][0],
                }
                continue
            for target in TARGETS.get(task, [None]):
                for features in COLUMNS.values():
                    yield {
                        "dataset": "table",
                        "target": target,
                        "features": features,
                        "algorithm": algorithm,
                    }


def main() -> None:
    random = Random(0)
    datasets = {"table": [example(random) for _ in range(ROWS)], "ratings": RATINGS, "items": ITEMS}
    with service() as api:
        for name, rows in datasets.items():
            post(api, f"datasets?name={name}", rows=rows)
        for number, request in enumerate(requests()):
            model, rows = f"model-{number}", datasets[request["dataset"]][:20]
            post(api, "jobs/train?wait=300", model=model, **request)
            post(api, f"models/{model}/predict", rows=rows)
            if request["algorithm"]["name"] in LEARNERS:
                # Some settings cannot learn online, and are refused.
                api.post(f"/v1/models/{model}/learn", json={"rows": rows})
        post(api, "jobs/ocr?wait=300", model="reader", alphabet="0123456789", seconds=1)


if __name__ == "__main__":
    main()
