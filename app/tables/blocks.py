"""A file's rows in blocks, of which memory holds only so many: the others are read again."""

from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import accumulate, islice
from typing import TypeAlias

import numpy as np

from app.arrays import Mask
from app.tables.raw import Cells, Coded, Raw

KEPT_BYTES = 2**28
_THREADS = 2  # so that one checks and copies while polars, on all cores, parses for the other
_BYTES_OF_A_VALUE = 300  # a Python object, with its readings

# Reads a block, keeping the spelling of the columns given. It gives the rows, numbered from the
# block's start, and how many lines or rows of the file the block spans.
Load: TypeAlias = Callable[[Collection[int]], tuple[Raw, int]]


class Blocks:
    def __init__(self, loads: Sequence[Load]) -> None:
        self._loads = loads
        self.spelled: set[int] = set()
        self._starts = {0: 0}
        self._sizes: dict[int, int] = {}
        self._kept: dict[int, Raw] = {}
        self._room = KEPT_BYTES
        self._left_out: list[Callable[[Raw], Mask]] = []

    def __iter__(self) -> Iterator[Raw]:
        """The blocks that have rows."""
        for number, loaded in enumerate(self._read_ahead()):
            block = self._kept[number] if loaded is None else self._placed(number, *loaded)
            if block.rows:
                yield block

    def __len__(self) -> int:
        return len(self._loads)

    def holding(self, row: int) -> tuple[Raw, int]:
        """A row's block, and which of that block's rows it is. All have been read once."""
        starts = [0, *accumulate(self._sizes[number] for number in range(len(self)))]
        number = bisect_right(starts, row) - 1
        if number not in self._kept:
            self._kept[number] = self._placed(number, *self._loads[number](self.spelled))
        return self._kept[number], row - starts[number]

    def spell(self, columns: Collection[int]) -> None:
        self.spelled.update(columns)
        self._kept, self._room = {}, KEPT_BYTES

    def leave_out(self, rows: Callable[[Raw], Mask]) -> None:
        self._left_out.append(rows)
        for number, block in self._kept.items():
            self._kept[number] = block.keeping(~rows(block)) if block.rows else block
            self._sizes[number] = self._kept[number].rows

    def _read_ahead(self) -> Iterator[tuple[Raw, int] | None]:
        def read(number: int) -> tuple[Raw, int] | None:
            return None if number in self._kept else self._loads[number](self.spelled)

        numbers = iter(range(len(self)))
        if len(self) - len(self._kept) <= 1:
            yield from map(read, numbers)
            return
        with ThreadPoolExecutor(_THREADS) as pool:
            coming = deque(pool.submit(read, number) for number in islice(numbers, _THREADS))
            while coming:
                coming.extend(pool.submit(read, number) for number in islice(numbers, 1))
                yield coming.popleft().result()

    def _placed(self, number: int, block: Raw, span: int) -> Raw:
        start = self._starts[number]
        self._starts[number + 1] = start + span
        own = block.origin.positions
        positions = start + (np.arange(1, block.rows + 1) if own is None else own)
        block = replace(block, origin=replace(block.origin, positions=positions))
        for rows in self._left_out:
            block = block.keeping(~rows(block)) if block.rows else block
        self._sizes[number] = block.rows
        size = sum(map(_size, block.columns)) + positions.nbytes
        if size <= self._room or len(self) == 1:
            self._kept[number], self._room = block, self._room - size
        return block


def _size(cells: Cells) -> int:
    if isinstance(cells, Coded):
        # Its unused row of the block's numbers counts too.
        return 2 * cells.index.nbytes + _BYTES_OF_A_VALUE * len(cells.values)
    return int(cells.nbytes if isinstance(cells, np.ndarray) else 2 * cells.data.nbytes)
