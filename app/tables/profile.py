"""What each column of a table holds, in a few figures that are gathered block by block."""

from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from app.arrays import Integers, Matrix, Vector
from app.tables.dates import moment_text
from app.tables.table import Column, Schema, Table

_COMMONEST_SHOWN = 5
_RUN_CELLS = 2**17
_SHORTEST_RUN = 64
# Squares of values between these neither overflow nor vanish.
_SAFE_MAGNITUDES = 1e-100, 1e100


class _Moments:
    """Of several series at once. They are summed in runs of a set length, so that the figures do
    not depend, even in their last digit, on the blocks that the values came in."""

    def __init__(self, series: int) -> None:
        self.run = max(_RUN_CELLS // max(series, 1), _SHORTEST_RUN)
        self.waiting: Matrix = np.empty((series, 0))
        self.count, self.mean, self.spread = np.zeros((3, series))
        self.least, self.greatest = np.full((2, series), np.nan)

    def add(self, values: Matrix) -> None:
        start = -self.waiting.shape[1] % self.run
        self.waiting = np.hstack([self.waiting, values[:, :start]])
        if start <= values.shape[1]:
            self._merge(self.waiting)
            stop = values.shape[1] - (values.shape[1] - start) % self.run
            for first in range(start, stop, self.run):
                self._merge(values[:, first : first + self.run])
            self.waiting = values[:, stop:].copy()

    def figures(self) -> Iterator[dict[str, Any]]:
        self._merge(self.waiting)
        self.waiting = self.waiting[:, :0]
        with np.errstate(over="ignore"):
            std = self.spread * np.sqrt(self.count / np.maximum(self.count - 1, 1))
        mean = np.clip(self.mean, self.least, self.greatest)
        for count, *figures in np.array(
            [self.count, mean, std, self.least, self.greatest]
        ).T.tolist():
            known = figures if count else [None] * len(figures)
            yield {
                "count": int(count),
                **dict(zip(("mean", "std", "min", "max"), known, strict=True)),
            }

    def _merge(self, values: Matrix) -> None:
        """Chan's update, with root-mean-square deviations in place of squares, which overflow."""
        if not values.size:
            return
        least, greatest = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
        count, mean, spread = _run_moments(values, np.fmax(-least, greatest))
        total = np.maximum(self.count + count, 1)
        old, new = self.count / total, count / total
        within = np.hypot(np.sqrt(old) * self.spread, np.sqrt(new) * spread)
        self.spread = np.hypot(within, 2 * np.sqrt(old * new) * (self.mean / 2 - mean / 2))
        self.mean, self.count = old * self.mean + new * mean, self.count + count
        self.least, self.greatest = np.fmin(self.least, least), np.fmax(self.greatest, greatest)


def _run_moments(values: Matrix, magnitude: Vector) -> tuple[Vector, Vector, Vector]:
    is_extreme = (magnitude > _SAFE_MAGNITUDES[1]) | (magnitude < _SAFE_MAGNITUDES[0])
    unit = np.where(is_extreme & (magnitude > 0), magnitude, 1.0)
    scaled = values if (unit == 1).all() else values / unit[:, None]
    count, sums = np.full(len(values), float(values.shape[1])), scaled.sum(axis=1)
    gappy = np.flatnonzero(np.isnan(sums))
    absent = np.isnan(scaled[gappy])
    count[gappy] -= absent.sum(axis=1)
    sums[gappy] = np.where(absent, 0, scaled[gappy]).sum(axis=1)
    mean = sums / np.maximum(count, 1)
    deviations = scaled - mean[:, None]
    deviations[gappy] = np.where(absent, 0, deviations[gappy])
    squares = np.einsum("ij,ij->i", deviations, deviations)
    return count, unit * mean, unit * np.sqrt(squares / np.maximum(count, 1))


class Profile:
    """Of blocks whose levels only grow from one to the next."""

    def __init__(self) -> None:
        self._schema = Schema(columns=[])
        self._rows = 0
        self._scalars: _Moments | None = None
        self._vectors: dict[str, _Moments] = {}
        self._levels: dict[str, Integers] = {}
        self._missing: Counter[str] = Counter()
        self._lengths: Counter[str] = Counter()  # characters of texts, values of sparse vectors

    def watching(self, blocks: Iterable[Table]) -> Iterator[Table]:
        """Each block is added while its taker writes it."""
        with ThreadPoolExecutor(1) as pool:
            for block in blocks:
                added = pool.submit(self.add, block)
                yield block
                added.result()

    def add(self, block: Table) -> None:
        self._schema, self._rows = block.schema, self._rows + block.rows
        slots = [block.slots[column.name] for column in block.schema.of_type("number", "datetime")]
        self._scalars = self._scalars or _Moments(len(slots))
        is_all = slots == list(range(len(block.cells)))
        self._scalars.add(block.cells if is_all else block.cells[slots])
        for column in block.schema.of_type("category", "boolean"):
            codes, earlier = (
                block.values(column.name),
                self._levels.get(column.name, np.zeros(0, int)),
            )
            counts = np.bincount(codes[~np.isnan(codes)].astype(np.int64), None, len(column.levels))
            counts[: len(earlier)] += earlier
            self._levels[column.name] = counts
        for column in block.schema.of_type("text"):
            lengths = [len(text) for text in block.texts[column.name].tolist() if text is not None]
            self._missing[column.name] += block.rows - len(lengths)
            self._lengths[column.name] += sum(lengths)
        for column in block.schema.of_type("vector"):
            vectors = block.vectors[column.name]
            if isinstance(vectors, np.ndarray):
                self._vectors.setdefault(column.name, _Moments(1)).add(vectors.reshape(1, -1))
                self._missing[column.name] += int(np.isnan(vectors).any(axis=1).sum())
            else:
                self._lengths[column.name] += int(vectors.nnz)

    def columns(self) -> list[dict[str, Any]]:
        scalars = (self._scalars or _Moments(0)).figures()
        return [
            {"name": column.name, "type": column.type, **self._figures(column, scalars)}
            for column in self._schema.columns
        ]

    def _figures(self, column: Column, scalars: Iterator[dict[str, Any]]) -> dict[str, Any]:
        name, missing = column.name, self._missing[column.name]
        if column.type in ("category", "boolean"):
            return self._level_figures(column)
        if column.type == "text":
            known = self._rows - missing
            return {
                "missing": missing,
                "mean_length": self._lengths[name] / known if known else None,
            }
        if column.sparse:
            return {
                "missing": 0,
                "width": column.width,
                "sparse": True,
                "stored": self._lengths[name],
            }
        figures = next(self._vectors[name].figures() if column.type == "vector" else scalars)
        known = figures.pop("count")
        if column.type == "vector":
            return {"missing": missing, **figures, "width": column.width, "sparse": False}
        if column.type == "datetime":
            figures = {
                end: moment_text(figures[end], column.time_of_day) if known else None
                for end in ("min", "max")
            }
        return {"missing": self._rows - known, **figures}

    def _level_figures(self, column: Column) -> dict[str, Any]:
        counts = self._levels[column.name]
        commonest = [
            at for at in np.argsort(-counts, kind="stable")[:_COMMONEST_SHOWN] if counts[at]
        ]
        return {
            "missing": self._rows - int(counts.sum()),
            "distinct": int(np.count_nonzero(counts)),
            "top": [{"value": column.levels[at], "count": int(counts[at])} for at in commonest],
        }
