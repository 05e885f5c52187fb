"""A mixed load on two workers: `python -m benchmarks.soak [--minutes 20]`.

It fails on any answer but a success, any error in the log (as "database is locked" would be), any
lost update, a client that stalls, a process that dies, any file left behind, and memory that keeps
growing.
"""

import argparse
import json
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

import psutil

from tests.support.faults import is_gone, loose_files
from tests.support.service import Service
from tests.support.tables import houses
from tests.support.traffic import STREAMS, Traffic

_MEGABYTE = 2**20
_ALGORITHMS = ["linear_regression", "decision_tree", "knn", "gradient_boosting"]
# The load fills these early, so that any later growth is a leak.
_BOUNDS = {"idempotency_keys": 5000, "finished_jobs_kept": 200, "model_cache_bytes": 8 * _MEGABYTE}
_ROWS = 5000
_MOST_GROWTH = 0.05
_LEAST_MINUTES_TO_JUDGE = 8


def memory(processes):
    """Megabytes that they hold, without the files that they map."""
    if any(map(is_gone, processes)):
        sys.exit("A process died, and its successor would hide a leak.")
    held = [process.memory_info() for process in processes]
    return sum(each.rss - each.shared for each in held) / _MEGABYTE


def disk(service):
    total = 0
    for path in service.folder.rglob("*"):
        with suppress(FileNotFoundError):
            total += path.stat().st_size
    return total / _MEGABYTE


def watch(service, traffic, minutes):
    """Prints each minute's rounds, and returns its median memory."""
    print(*(f"{name:>12}" for name in ("minute", *STREAMS, "memory MB", "disk MB")))
    main = psutil.Process(service.process.pid)
    processes, by_minute = [main, *main.children(recursive=True)], []
    for minute in range(1, minutes + 1):
        before, samples = traffic.rounds.copy(), []
        for _ in range(60):
            time.sleep(1)
            traffic.raise_failures()
            samples.append(memory(processes))
        by_minute.append(median(samples))
        rounds = [traffic.rounds[stream] - before[stream] for stream in STREAMS]
        row = minute, *rounds, by_minute[-1], disk(service)
        print(*(f"{value:12,.0f}" for value in row), flush=True)
        if not all(rounds):
            sys.exit("A client got nowhere for a minute.")
    return by_minute


def growth(by_minute):
    """From the second quarter to the last, since the first loads code and fills caches."""
    quarter = len(by_minute) // 4
    return median(by_minute[-quarter:]) / median(by_minute[quarter : 2 * quarter]) - 1


def soak(folder, minutes):
    """Yields what is wrong."""
    with (folder / "log").open("wb") as log:
        # Jobs come one at a time. A second job worker would start by chance, and pass for a leak.
        settings = {"job_workers": 1, "log_level": "error"} | _BOUNDS
        service = Service(folder / "data", workers=2, log=log, **settings)
        service.start()
    try:
        # On a new install, compiling these could pass for a stall.
        for name in _ALGORITHMS:
            service.api.train(houses(_ROWS), target="price", algorithm=name)
        with Traffic(service, pause=0.002, rows=_ROWS, algorithms=_ALGORITHMS) as traffic:
            by_minute = watch(service, traffic, minutes)
    finally:
        service.kill()
        print((folder / "log").read_text()[-5000:], end="")
    print("Answers by status:", json.dumps(traffic.statuses))
    if (folder / "log").stat().st_size:
        yield "The service logged errors."
    if loose := loose_files(service.folder):
        yield f"{len(loose)} files were left behind."
    if minutes < _LEAST_MINUTES_TO_JUDGE:
        print("That was too short to judge memory.")
        return
    print(f"Memory grew by {growth(by_minute):.1%} from the second quarter to the last.")
    if growth(by_minute) > _MOST_GROWTH:
        yield f"That is over {_MOST_GROWTH:.0%}."


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=20)
    minutes = parser.parse_args().minutes
    with tempfile.TemporaryDirectory() as folder:
        if faults := list(soak(Path(folder), minutes)):
            sys.exit(" ".join(faults))
    print("Passed.")


if __name__ == "__main__":
    main()
