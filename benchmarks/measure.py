"""Measures each contender in a process of its own.

Memory is read from Linux's /proc, where a process's high-water mark can be reset.
"""

import ctypes
import gc
import json
import os
import sys
import tempfile
import time
from contextlib import suppress
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import joblib
import psutil

from benchmarks.environments import NotInstalled
from benchmarks.goals import Figures, is_ours
from benchmarks.harness import Contender, is_trial

DATA_FILE, FIGURES_FILE = "data", "figures.json"
_MOST_RUNS = 20
_SECONDS_OF_REPEATS = 0.4
_LONG_SECONDS = 2.0


def _watched() -> list[Path]:
    """The servers that this process has started, or else itself."""
    own = psutil.Process()
    return [Path(f"/proc/{each.pid}") for each in own.children(recursive=True) or [own]]


def _peak_megabytes(reset: bool = False) -> float:
    kilobytes = 0
    for process in _watched():
        with suppress(FileNotFoundError, ProcessLookupError, IndexError):  # it has just ended
            if reset:
                (process / "clear_refs").write_text("5")
            kilobytes += int((process / "status").read_text().split("VmHWM:")[1].split()[0])
    return kilobytes / 1024


def _enough(times: list[float], contender: Contender, ours: bool) -> bool:
    """A first run loads our kernels, so it is never our only one. A slow peer's may be."""
    if contender.runs or is_trial():
        return len(times) >= (1 if is_trial() else contender.runs)
    if len(times) == 1:
        return not ours and times[0] > _LONG_SECONDS
    return len(times) >= _MOST_RUNS or sum(times[1:]) > _SECONDS_OF_REPEATS


def measure(contender: Contender, data: Any, ours: bool) -> Figures:
    """The best run's time, and the last run's quality and memory."""
    times: list[float] = []
    with contender.start(data) as subject:
        while not (times and _enough(times, contender, ours)):
            # Memory kept from an earlier run would hide this one's growth, and speed it up.
            result = None
            gc.collect()
            ctypes.CDLL(None).malloc_trim(0)
            before = _peak_megabytes(reset=True)
            start = time.perf_counter()
            result = contender.run(subject)
            elapsed = time.perf_counter() - start
            peak = _peak_megabytes()
            times.append(contender.seconds(result) if contender.seconds else elapsed)
        quality = float(contender.quality(result, subject)) if contender.quality else None
    return Figures(min(times), quality, max(peak - before, 0), peak)


def _measure_into(folder: str, module: str, index: int, who: str) -> None:
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    tempfile.tempdir = folder
    contender = import_module(module).CASES[index].contenders[who]
    try:
        if contender.library:
            import_module(contender.library)
        gc.freeze()
        figures = measure(contender, joblib.load(Path(folder, DATA_FILE)), is_ours(who))
    except (ModuleNotFoundError, NotInstalled) as error:
        print(error, file=sys.stderr)
        figures = None
    Path(folder, FIGURES_FILE).write_text(json.dumps(figures))


def main(preloaded: list[str]) -> None:
    """Answers each line of arguments with an exit code. Forking saves importing all anew."""
    for module in preloaded:
        import_module(module)
    for line in sys.stdin:
        process = get_context("fork").Process(target=_measure_into, args=json.loads(line))
        process.start()
        process.join()
        print(process.exitcode, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
