"""Ids of users and items, and what each user gave, for a live recommender.

A list must leave out what its user already has, so this is the one learner that keeps events: the
latest million, in a ring where each points at the same user's event before it.
"""

import numpy as np
import orjson

from app.arrays import Integers, Vector
from app.ml.online.learner import Origin
from app.ml.online.sheet import Sheet
from app.ml.online.state import Draft
from app.ml.recommend.catalogue import Taste
from app.tables.convert import label_of
from app.tables.raw import coded, is_vectors
from app.tables.table import Column, Label, label_key
from app.tables.words import is_blank

RING = 2**20
_PREVIOUS, _ITEM, _VALUE = range(3)
History = dict[int, float]  # from item to rating, or to the number of events


def ids_of(sheet: Sheet, column: str, required: bool) -> list[Label | None]:
    if is_vectors(sheet.cells(column)):
        raise sheet.refusal(0, column, "an id is a single value, not a list.")
    distinct = coded(sheet.cells(column))
    ids = [None if is_blank(cell) or cell != cell else label_of(cell) for cell in distinct.values]
    listed = [ids[position] for position in distinct.index.tolist()]
    if required and None in listed:
        raise sheet.refusal(listed.index(None), column, "there is no id. Every row needs one.")
    return listed


class Items:
    """Codes for items: the trained model's, and after them those that came later."""

    def __init__(self, draft: Draft, trained: Column) -> None:
        self._draft, self._trained = draft, trained

    def __len__(self) -> int:
        return len(self._trained.levels) + self._draft.size("items")

    def find(self, item: Label | None) -> int | None:
        if item is None:
            return None
        if (code := self._trained.code_of(item)) is not None:
            return code
        (number,) = self._draft.find("items", [label_key(item, cased=True)])
        return None if number < 0 else len(self._trained.levels) + number

    def add(self, item: Label) -> int:
        if (code := self.find(item)) is None:
            code = len(self)
            self._draft.add("items", label_key(item, cased=True))
            self._draft.add("item_ids", orjson.dumps(item).decode())
        return code

    def id_of(self, code: int) -> Label:
        levels = self._trained.levels
        if code < len(levels):
            return levels[code]
        item: Label = orjson.loads(self._draft.state.names["item_ids"][code - len(levels)])
        return item


class Histories:
    def __init__(self, draft: Draft, origin: Origin | None, trained: Column, adds_up: bool) -> None:
        self._draft, self._trained, self._adds_up = draft, trained, adds_up
        self._origin = origin
        self.events = int(draft.peek("events", 1, 1)[0, 0])

    def key(self, user: Label) -> str:
        code = self._trained.code_of(user)
        return label_key(user if code is None else self._trained.levels[code], cased=True)

    def trained_taste(self, user: Label) -> Taste | None:
        code = self._trained.code_of(user)
        return self._origin.estimator.taste_at(code) if self._origin and code is not None else None

    def has_given(self, user: Label) -> bool:
        return self._draft.find("users", [self.key(user)]) != [-1]

    def _recent(self, user: Label) -> list[tuple[int, float]]:
        """What the user gave since training, oldest first."""
        (number,) = self._draft.find("users", [self.key(user)])
        if number < 0:
            return []
        event = int(self._draft.look("latest", np.array([number]), 1)[0, 0])
        found: list[tuple[int, float]] = []
        while event > max(self.events - RING, 0):
            previous, item, value = self._draft.state.matrices["log"][event % RING].tolist()
            found.append((int(item), value))
            # Only a read that a delta has overtaken could point forwards, and it is done again.
            event = min(int(previous), event - 1)
        return found[::-1]

    def of(self, user: Label) -> History:
        history: History = {}
        if taste := self.trained_taste(user):
            history.update(zip(taste.items.tolist(), taste.values.tolist(), strict=True))
        for item, value in self._recent(user):
            self.extend(history, item, value)
        return history

    def extend(self, history: History, item: int, value: float) -> None:
        history[item] = value + history.get(item, 0.0) if self._adds_up else value

    def last_item(self) -> int | None:
        entry = self._draft.look("log", np.array([self.events % RING]), 3)[0]
        return int(entry[_ITEM]) if self.events else None

    def record(self, users: list[str], items: Integers, values: Vector) -> None:
        numbers = [self._draft.add("users", user) for user in users]
        distinct, places = np.unique(np.array(numbers, np.int64), return_inverse=True)
        latest = self._draft.rows("latest", distinct, 1)[:, 0]
        events = self.events + 1 + np.arange(len(users))
        log = self._draft.rows("log", events % RING, 3)
        log[:, _ITEM], log[:, _VALUE] = items, values
        for row, place in enumerate(places.tolist()):
            log[row, _PREVIOUS], latest[place] = latest[place], events[row]
        self._draft.vector("events", 1)[0] = self.events + len(users)
