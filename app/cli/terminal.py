"""All that the commands print. Results go to standard output, and the rest to standard error."""

import json
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich.cells import cell_len

ShowProgress = Callable[[float | None, str], None]

# Control characters, and those that break a line or reverse the direction of what follows.
_ACTIVE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_LEAST_WITH_SEPARATORS = 1000
_LEAST_WITH_EXPONENT = 1e15


def inert(text: str) -> str:
    """With anything that a terminal would obey spelled out, as in `\\x1b`."""
    return _ACTIVE.sub(lambda found: ascii(found[0])[1:-1], text)


def say(*lines: str) -> None:
    for line in lines:
        print(inert(line))


def remark(line: str) -> None:
    print(inert(line), file=sys.stderr)


def say_json(document: object) -> None:
    print(json.dumps(document, indent=2))


def spelled(value: Any) -> str:
    if isinstance(value, bool):
        return json.dumps(value)
    if isinstance(value, float):
        is_large = _LEAST_WITH_SEPARATORS <= abs(value) < _LEAST_WITH_EXPONENT
        return f"{value:,.0f}" if is_large else f"{value:.4g}"
    if isinstance(value, list):
        return ", ".join(map(spelled, value))
    return "-" if value is None else str(value)


def table(header: Sequence[Any], rows: Sequence[Sequence[Any]]) -> list[str]:
    """Lines of aligned columns, with numbers to the right."""
    columns = []
    for title, *values in zip(header, *rows, strict=True):
        cells = [inert(spelled(value)) for value in (title, *values)]
        width = max(map(cell_len, cells))
        is_numeric = all(type(value) in (int, float) for value in values if value is not None)
        padded = [(cell, " " * (width - cell_len(cell))) for cell in cells]
        columns.append([gap + cell if is_numeric else cell + gap for cell, gap in padded])
    return ["  ".join(cells).rstrip() for cells in zip(*columns, strict=True)]


@contextmanager
def progress_bar(label: str) -> Iterator[ShowProgress]:
    """Takes the share done, if known, and a few words. It shows only on a terminal."""
    if not sys.stderr.isatty():
        yield lambda share, words: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[words]}", markup=False),
        console=Console(stderr=True),
        transient=True,
    ) as bar:
        task = bar.add_task(inert(label), total=None, words="")
        yield lambda share, words: bar.update(
            task, total=None if share is None else 1, completed=share, words=inert(words)
        )
