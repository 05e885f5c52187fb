"""A live recommender's items as the rows of one table, and how an event moves its item's row.

An item's bias follows the errors in its ratings. Its vector, where that is learned, takes a
normalised gradient step for a rating, and for a pick moves towards the picker's other items.
"""

import zlib
from dataclasses import replace

import numpy as np

from app.arrays import Array, Integers, Matrix, Vector
from app.ml.online.state import Draft
from app.ml.recommend.catalogue import Catalogue, Scale, Space, Taste, as_interest
from app.tables.table import Label, label_key

# A row: these numbers, then for each space an offset and a vector. It counts only once it has some
# trust; until then the trained model's row does.
TRUST, _COUNT, CHANGED_AT, HEAD = range(4)
BIAS_L2 = 3.0
_RATINGS_FOR_HALF_TRUST = 10.0
_LEAST_RATE = 0.005
_VECTOR_RATE, _VECTOR_HEAD_START = 6.0, 20.0
_SHORTEST_USER = 0.3  # squared; a user who is barely known barely moves an item
_MOST_POPULARITY, _PICKS_FOR_POPULARITY = 0.02, 1000.0


class Shelf:
    def __init__(self, base: Catalogue, counts: Integers, learns_vectors: bool) -> None:
        """`base` is the trained catalogue, or one of the right shape without items."""
        self._base, self._counts, self._learns_vectors = base, counts, learns_vectors
        self._untrained = not len(counts)
        self._spaces: dict[str, tuple[Space, slice]] = {}
        self._width = HEAD
        for name in ("rating", "interest"):
            if space := getattr(base, name):
                start, self._width = self._width, self._width + 1 + space.vectors.shape[1]
                self._spaces[name] = space, slice(start, self._width)

    def rows(self, draft: Draft, codes: Integers) -> Matrix:
        table = draft.look("shelf", codes, self._width)
        untouched = table[:, TRUST] == 0
        trained = np.flatnonzero(untouched & (codes < len(self._counts)))
        table[trained, TRUST] = self._base.trust[codes[trained]]
        table[trained, _COUNT] = self._counts[codes[trained]]
        for space, cut in self._spaces.values():
            table[untouched, cut.start + 1 + space.factors : cut.stop] = 1.0
            table[trained, cut.start] = space.offsets[codes[trained]]
            table[trained, cut.start + 1 : cut.stop] = space.vectors[codes[trained]]
        return table

    def refreshed(self, draft: Draft, items: int, earlier: Array | None, events: int) -> Array:
        """All rows in float32, from a copy of those made after this many events."""
        table, known = np.empty((items, self._width), np.float32), 0
        if earlier is not None:
            known = len(earlier)
            table[:known] = earlier
        stamps = draft.peek("shelf", known, HEAD)[:, CHANGED_AT]
        changed = np.concatenate([np.flatnonzero(stamps > events), np.arange(known, items)])
        table[changed] = self.rows(draft, changed)
        return table

    def catalogue(self, table: Array, scale: Scale | None) -> Catalogue:
        """Its arrays are views of the table."""
        spaces = {
            name: replace(space, offsets=table[:, cut.start], vectors=table[:, cut][:, 1:])
            for name, (space, cut) in self._spaces.items()
        }
        return Catalogue(scale, spaces.get("rating"), spaces.get("interest"), table[:, TRUST])

    def wake(self, row: Vector, item: Label) -> None:
        """With no training to go by, a new item gets a direction that depends on its id alone."""
        if self._learns_vectors and self._untrained and not row[_COUNT]:
            ((space, cut),) = self._spaces.values()
            random = np.random.default_rng(zlib.crc32(label_key(item).encode()))
            row[cut][1 : 1 + space.factors] = random.normal(0, space.factors**-0.5, space.factors)

    def teach(
        self, row: Vector, catalogue: Catalogue, taste: Taste, value: float, weight: float
    ) -> None:
        count = row[_COUNT] = row[_COUNT] + weight
        row[TRUST] = max(row[TRUST], count / (count + _RATINGS_FOR_HALF_TRUST))
        values = np.array([value])
        if catalogue.scale:
            self._rate(row, taste.rating, catalogue.scale.standard(values)[0], weight)
        if catalogue.interest and as_interest(values, catalogue.scale)[0][0]:
            self._pick(row, catalogue.interest.vectors[taste.items], weight)

    def _rate(self, row: Vector, user: Array, rating: float, weight: float) -> None:
        space, cut = self._spaces["rating"]
        own, count = row[cut], row[_COUNT]
        error = rating - own[0] - own[1:] @ user
        own[0] += error * min(weight * max(1 / (count + BIAS_L2), _LEAST_RATE), 1.0)
        if self._learns_vectors:
            direction = user[: space.factors].astype(np.float64)
            rate = max(_VECTOR_RATE / (count + _VECTOR_HEAD_START), _LEAST_RATE)
            step = error * min(weight * rate, 1.0) / (direction @ direction + _SHORTEST_USER)
            own[1 : 1 + space.factors] += step * direction

    def _pick(self, row: Vector, others: Array, weight: float) -> None:
        space, cut = self._spaces["interest"]
        row[cut.start] += (_MOST_POPULARITY - row[cut.start]) / _PICKS_FOR_POPULARITY
        if self._learns_vectors and len(others):
            centre, vector = others[:, : space.factors].mean(axis=0), row[cut][1:][: space.factors]
            if self._untrained:
                centre /= np.linalg.norm(centre) or 1.0
            vector += (centre - vector) * weight / (row[_COUNT] + 1)
