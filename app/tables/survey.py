"""One pass over a file's blocks, which leaves all that is needed to decide its columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from app.arrays import Integers
from app.tables import tally
from app.tables.blocks import Blocks, Load
from app.tables.raw import Cells, Coded, Raw, coded, is_vectors
from app.tables.tally import Tallier, Tally
from app.tables.words import has_no_value


@dataclass(frozen=True)
class Survey:
    """`digest` stands for the whole table. Each of its columns is a tally, or a few of the cells
    where they are all plain numbers, timestamps or vectors. A small table is its own digest."""

    blocks: Blocks
    digest: Raw
    is_whole: bool  # whether the table is wanted as one block, however large

    @classmethod
    def of(cls, loads: Sequence[Load], is_whole: bool) -> Self:
        blocks = Blocks(loads)
        return cls(blocks, _digest(blocks, is_whole), is_whole)

    @classmethod
    def of_raw(cls, raw: Raw, is_whole: bool) -> Self:
        return cls.of([lambda spelled: (raw, raw.rows)], is_whole)

    def with_facts(self, **facts: Any) -> Self:
        return replace(self, digest=replace(self.digest, **facts))

    def again(self) -> Self:
        """Once some rows have been left out."""
        found = _digest(self.blocks, self.is_whole)
        origin = replace(self.digest.origin, positions=found.origin.positions)
        return self.with_facts(columns=found.columns, rows=found.rows, origin=origin, space=None)

    def is_complete(self, cells: Cells) -> bool:
        """Whether a column of the digest has each of its distinct cells."""
        if isinstance(cells, Tally):
            return cells.is_complete
        return self.digest.origin.positions is not None

    def tallies(self, columns: Mapping[int, int]) -> dict[int, Tally]:
        """These columns in full, each as far as its own number of distinct cells.

        Those that are known to have more stay as they are, as a million ids would take much memory.
        """
        beyond = {
            at: cells
            for at, most in columns.items()
            if isinstance(cells := self.digest.columns[at], Tally) and cells.least_distinct > most
        }
        talliers = {at: Tallier(columns[at], by_kind=False) for at in columns if at not in beyond}
        for block in self.blocks if talliers else ():
            for at, tallier in talliers.items():
                tallier.add(coded(block.columns[at]), np.asarray(block.origin.positions))
            if all(tallier.is_done for tallier in talliers.values()):
                break
        return beyond | {at: tallier.tally() for at, tallier in talliers.items()}


class _Watcher:
    """Follows a column through the blocks, each of which was read with no regard to the others."""

    def __init__(self, is_spelled: bool) -> None:
        self._is_spelled = is_spelled
        self._tallier = Tallier(tally.MOST_TALLIED)
        self._examples: dict[str, Cells] = {}
        self._has_words = self._has_markers = False

    @property
    def is_mixed(self) -> bool:
        """Whether the column belies some blocks' reading of it, as one word among numbers does."""
        has_words = self._has_words or (self._has_markers and "moments" in self._examples)
        return "vectors" not in self._examples and len(self._examples) + has_words > 1

    def add(self, cells: Any, places: Integers) -> None:
        if is_vectors(cells):
            widest: Any = self._examples.get("vectors", cells)
            self._examples["vectors"] = (cells if cells.shape[1] > widest.shape[1] else widest)[
                :1
            ].copy()
        elif self._is_spelled or (isinstance(cells, Coded) and cells.seconds is None):
            distinct = coded(cells)
            self._has_words = self._has_words or not all(map(has_no_value, distinct.values))
            self._has_markers = True
            if not self._examples:
                self._tallier.add(distinct, places)
        elif isinstance(cells, Coded):
            known = int(np.isnan(np.asarray(cells.seconds)).argmin())
            self._examples.setdefault("moments", cells[known : known + 1])
        elif "numbers" not in self._examples and not np.isnan(cells).all():
            self._examples["numbers"] = cells[~np.isnan(cells)][:1]

    def digest(self) -> Cells:
        if self._examples:
            return next(iter(self._examples.values()))
        return self._tallier.tally() if self._has_markers else np.full(1, np.nan)


def _digest(blocks: Blocks, is_whole: bool) -> Raw:
    first, watchers, rows = Raw(None, [], 0), [], 0
    for block in blocks:
        if len(blocks) == 1 and (is_whole or all(map(_is_small, block.columns))):
            return block
        if not rows:
            first = block
            watchers = [_Watcher(at in blocks.spelled) for at in range(len(block.columns))]
        for watcher, cells in zip(watchers, block.columns, strict=True):
            watcher.add(cells, np.asarray(block.origin.positions))
        rows += block.rows
    if mixed := [at for at, watcher in enumerate(watchers) if watcher.is_mixed]:
        blocks.spell(mixed)
        return _digest(blocks, is_whole)
    columns = [watcher.digest() for watcher in watchers]
    origin = replace(first.origin, positions=None)
    return replace(first, columns=columns, rows=rows, origin=origin, space=None)


def _is_small(cells: Cells) -> bool:
    is_tallied = isinstance(cells, Coded) and cells.seconds is None
    return not is_tallied or len(coded(cells).values) <= tally.MOST_TALLIED
