"""Runs every case, or those whose `module: name` contains one of the arguments."""

import pkgutil
import sys
from importlib import import_module

from benchmarks import cases
from benchmarks.harness import report


def main(wanted: list[str]) -> None:
    def chosen(title: str) -> bool:
        return not wanted or any(part in title for part in wanted)

    modules = [entry.name for entry in pkgutil.iter_modules(cases.__path__)]
    named = [name for name in modules if any(part.split(":")[0] == name for part in wanted)]
    print(
        "| Case | Contender | Time | Time over ours | Quality | Peak memory |\n" + "|---" * 6 + "|"
    )
    for name in named or modules:
        module = import_module(f"{cases.__name__}.{name}")
        for index, case in enumerate(getattr(module, "CASES", [])):
            if chosen(f"{name}: {case.name}"):
                report(module.__name__, index)
        if hasattr(module, "main") and chosen(f"{name}:"):
            module.main()


if __name__ == "__main__":
    main(sys.argv[1:])
