"""Times each contender of a case in a process of its own, so none disturbs another's threads."""

import multiprocessing
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"
OURS = "fitserve"
_MOST_REPEATS = 5
_SECONDS_OF_REPEATS = 3.0


@dataclass(frozen=True)
class Contender:
    run: Callable[[Any], Any]  # timed; gets the case's data
    quality: Callable[[Any, Any], float]  # not timed; gets what `run` returned, and the data


@dataclass(frozen=True)
class Case:
    name: str
    make_data: Callable[[], Any]
    quality_name: str
    contenders: dict[str, Contender]


def _measure(module: str, index: int, who: str) -> tuple[float, float, float]:
    """Best time, quality and peak memory. The first run, which compiles, only counts if best."""
    case = import_module(module).CASES[index]
    contender, data = case.contenders[who], case.make_data()
    times: list[float] = []
    while len(times) < 2 or (len(times) < _MOST_REPEATS and sum(times[1:]) < _SECONDS_OF_REPEATS):
        result = None
        start = time.perf_counter()
        result = contender.run(data)
        times.append(time.perf_counter() - start)
    peak_megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return min(times), contender.quality(result, data), peak_megabytes


def report(module: str, index: int) -> None:
    case = import_module(module).CASES[index]
    measured = {}
    for who in case.contenders:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            measured[who] = pool.submit(_measure, module, index, who).result()
    for who, (seconds, quality, megabytes) in measured.items():
        ratio = "" if who == OURS else f"{seconds / measured[OURS][0]:.1f}x"
        print(
            f"| {case.name} | {who} | {seconds:.3g} s | {ratio} "
            f"| {case.quality_name} {quality:.5g} | {megabytes:.0f} MB |",
            flush=True,
        )
