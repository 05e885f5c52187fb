"""Prints a Markdown table for each family of cases, and then the goals that were missed."""

import argparse
import json
import os
import pkgutil
import subprocess
import sys
import tempfile
import time
from functools import cache
from importlib import import_module
from pathlib import Path
from subprocess import PIPE

import joblib

from benchmarks import cases
from benchmarks.environments import PROJECT, environment
from benchmarks.goals import OURS, Figures, Verdict, is_ours
from benchmarks.harness import TRIAL_VARIABLE, Case, is_trial
from benchmarks.measure import DATA_FILE, FIGURES_FILE

_LAST = "unseen"
_COLUMNS = ["Case", "Contender", "Time", "Time over ours", "Quality", "Growth", "Peak", "Target"]
# For a family with a `main`, which prints rows of its own.
_FREE_COLUMNS = ["Case", "Contender", "Rate", "Ratio", "Quality", ""]
_ABSENT, _FAILED = "not installed", "failed"
# OpenBLAS is to choose its own code, and Python to start from bytecode, as on a usual install.
_UNSET = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE")


def _python(ours: bool) -> str | Path:
    return sys.executable if ours else environment("peers") / "bin/python"


def _row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def _heading(family: str, columns: list[str]) -> None:
    print(f"\n### {family.replace('_', ' ').capitalize()}\n")
    _row(*columns)
    _row(*["---"] * len(columns))


def _duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.3g} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.3g} µs"


@cache
def _measurer(ours: bool) -> subprocess.Popen[str]:
    """It ends when its input closes, with this process."""
    preloaded = ["benchmarks.supervised", "numba" if ours else "sklearn.linear_model"]
    command = [_python(ours), "-m", "benchmarks.measure", *preloaded]
    return subprocess.Popen(command, cwd=PROJECT, stdin=PIPE, stdout=PIPE, text=True)


def _measured(module: str, index: int, who: str, folder: str) -> Figures | str:
    measurer = _measurer(is_ours(who))
    print(json.dumps([folder, module, index, who]), file=measurer.stdin, flush=True)
    if int(measurer.stdout.readline()):
        return _FAILED
    figures = json.loads(Path(folder, FIGURES_FILE).read_text())
    return Figures(*figures) if figures else _ABSENT


def _report(module: str, index: int, case: Case) -> list[Verdict]:
    with tempfile.TemporaryDirectory() as folder:
        joblib.dump(case.make_data(), Path(folder, DATA_FILE))
        outcomes = {who: _measured(module, index, who, folder) for who in case.contenders}
    found = {who: each for who, each in outcomes.items() if isinstance(each, Figures)}
    if OURS in found and _FAILED not in outcomes.values():
        verdicts = [goal(found, case.quality_name) for goal in case.goals]
    else:
        verdicts = [Verdict("a contender failed", False)]
    target = "; ".join(f"{text}, {'met' if met else '**miss**'}" for text, met in verdicts)
    for who, figures in outcomes.items():
        if isinstance(figures, str):
            cells = [figures, "", "", "", ""]
        else:
            compared, sized = who != OURS and OURS in found, case.contenders[who].shows_memory
            cells = [
                _duration(figures.seconds),
                f"{figures.seconds / found[OURS].seconds:.2f}x" if compared else "",
                "" if figures.quality is None else f"{case.quality_name} {figures.quality:.5g}",
                *(f"{size:.0f} MB" if sized else "" for size in (figures.growth, figures.peak)),
            ]
        _row(case.name if who == OURS else "", who, *cells, target if who == OURS else "")
    return verdicts


def _run_family(family: str, filters: list[str]) -> list[tuple[str, Verdict]]:
    def chosen(title: str) -> bool:
        return not filters or any(part in f"{family}: {title}" for part in filters)

    module = import_module(f"{cases.__name__}.{family}")
    if hasattr(module, "main"):
        if not chosen(""):
            return []
        _heading(family, _FREE_COLUMNS)
        command = [_python(ours=False), "-c", f"from {module.__name__} import main; main()"]
        failed = subprocess.run(command, cwd=PROJECT).returncode
        return [(family, Verdict("it failed", False))] if failed else []
    if getattr(module, "LONG", False) and not filters and not is_trial():
        print(f"\nThe family `{family}` takes long, and runs only when it is named.")
        return []
    wanted = [(index, case) for index, case in enumerate(module.CASES) if chosen(case.name)]
    if wanted:
        _heading(family, _COLUMNS)
    verdicts = []
    for index, case in wanted:
        start = time.perf_counter()
        verdicts += [(case.name, each) for each in _report(module.__name__, index, case)]
        print(f"{case.name} took {time.perf_counter() - start:.1f} s", file=sys.stderr)
    return verdicts


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("filters", nargs="*", help='run cases whose "family: name" contains one')
    parser.add_argument("--trial", action="store_true", help="on little data, to see that all runs")
    arguments = parser.parse_args()
    if arguments.trial:
        os.environ[TRIAL_VARIABLE] = "1"
        print("A trial on little data: its figures mean nothing.")
    for name in _UNSET:
        os.environ.pop(name, None)
    families = [entry.name for entry in pkgutil.iter_modules(cases.__path__)]
    verdicts = [
        verdict
        for family in sorted(families, key=lambda name: name == _LAST)
        for verdict in _run_family(family, arguments.filters)
    ]
    misses = [f"- {name}: {text}" for name, (text, met) in verdicts if not met]
    print(f"\n### Misses\n\n{len(misses)} of {len(verdicts)} targets.\n", *misses, sep="\n")


if __name__ == "__main__":
    main()
