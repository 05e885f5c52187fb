"""Both recommenders. A user is folded in from their history, so a rating counts at once."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np

from app.arrays import Array, Matrix, Vector
from app.ml.estimator import Prediction
from app.ml.legend import Target
from app.ml.online.histories import Histories, History, Items, ids_of
from app.ml.online.learner import Batch, Features, Learner, Lesson
from app.ml.online.scaling import MEAN, STATISTICS, VARIANCE, inherited, observe, tamed
from app.ml.online.shelf import BIAS_L2, CHANGED_AT, HEAD, TRUST, Shelf
from app.ml.online.state import Draft, State
from app.ml.recommend.catalogue import Catalogue, Scale, Space, Taste
from app.ml.recommend.fitting import biased_penalty
from app.ml.recommend.item_features import item_vectors
from app.ml.run import Run
from app.tables.conform import as_category
from app.tables.table import Column, Label, Table

_LIST_LENGTH = 10
_NO_IDS = Column(name="", type="category")


@dataclass(frozen=True)
class _Live:
    """The catalogue after some number of events. It satisfies `Recommends`."""

    learner: "RecommenderLearner"
    state: State
    events: int
    table: Array
    catalogue: Catalogue
    items: Items

    def taste_of(self, user: Label) -> Taste | None:
        return self.state.read(partial(self._taste, user))

    def _taste(self, user: Label, draft: Draft) -> Taste | None:
        histories = self.learner.histories(draft)
        if histories.has_given(user):
            known = {at: value for at, value in histories.of(user).items() if at < len(self.table)}
            taste: Taste | None = self.catalogue.fold_in(np.array([*known], int), _values(known))
        else:
            taste = histories.trained_taste(user)
        return taste if taste and len(taste.items) else None

    def item_code(self, item: Label) -> int | None:
        code, trust = self.items.find(item), self.catalogue.trust
        return code if code is not None and code < len(trust) and trust[code] > 0 else None

    def item_id(self, code: int) -> Label:
        return self.items.id_of(code)


class RecommenderLearner(Learner):
    honours = frozenset({"user", "item", "factors", "l2"})
    reads_features = False
    predicts_quickly = False
    learns_vectors: ClassVar[bool] = True
    usual_l2: ClassVar[float] = 3.0
    _latest: _Live | None = None

    def id_columns(self) -> list[str]:
        return [self.params.user, self.params.item]

    @cached_property
    def _trained_ids(self) -> list[Column]:
        by_name = self.origin.schema.by_name if self.origin else {}
        return [by_name.get(name, _NO_IDS) for name in self.id_columns()]

    @cached_property
    def _shelf(self) -> Shelf:
        if self.origin:
            trained = self.origin.estimator
            return Shelf(trained.catalogue, trained.item_counts, self.learns_vectors)
        factors, none = self.params.factors, np.empty(0, np.float32)
        penalty = biased_penalty(factors, self.params.l2 or self.usual_l2, BIAS_L2)
        space = Space(np.empty((0, factors + 1), np.float32), none, penalty, factors)
        base = Catalogue(None, space if self.target else None, None if self.target else space, none)
        return Shelf(base, np.empty(0, np.int64), self.learns_vectors)

    def histories(self, draft: Draft) -> Histories:
        return Histories(draft, self.origin, self._trained_ids[0], adds_up=not self.target)

    def start(self, draft: Draft, side_tables: Mapping[str, Table]) -> None:
        if self.origin and (scale := self.origin.estimator.catalogue.scale):
            ratings = inherited(1, np.array([scale.mean]), np.array([scale.spread]))
            draft.block("ratings", 1, STATISTICS)[:] = ratings
            draft.vector("range", 2)[:] = scale.lowest, scale.highest

    def _scale(self, ratings: Matrix, bounds: Vector) -> Scale | None:
        spread = float(np.sqrt(ratings[0, VARIANCE])) or 1.0
        return Scale(ratings[0, MEAN], spread, *bounds) if self.target else None

    def recommender(self, draft: Draft) -> _Live:
        state, edits, events = draft.state, draft.state.edits, self.histories(draft).events
        latest = self._latest if self._latest and self._latest.state is state else None
        if latest and latest.events == events:
            return latest
        items = Items(draft, self._trained_ids[1])
        earlier = (latest.table, latest.events) if latest else (None, 0)
        table = self._shelf.refreshed(draft, len(items), *earlier)
        scale = self._scale(draft.peek("ratings", 1, STATISTICS), draft.peek("range", 1, 2)[0])
        live = _Live(self, state, events, table, self._shelf.catalogue(table, scale), items)
        if state.unchanged_since(edits):
            self._latest = live
        return live

    def run(self, draft: Draft, batch: Batch, lesson: Lesson) -> Prediction:
        users, ids = (ids_of(batch.sheet, name, lesson.learning) for name in self.id_columns())
        if lesson.learning:
            return self._learn(draft, users, ids, lesson)
        live = self.recommender(draft)
        pairs = zip(*_known(live, users, ids), strict=True)
        return Prediction(np.array([_said(live.catalogue, *pair) for pair in pairs]))

    def details(self, draft: Draft, batch: Batch) -> dict[str, list[Any]]:
        users, ids = (ids_of(batch.sheet, name, False) for name in self.id_columns())
        pairs = zip(*_known(self.recommender(draft), users, ids), strict=True)
        return {"cold_start": [taste is None or item is None for taste, item in pairs]}

    def _learn(self, draft: Draft, users: list[Any], ids: list[Any], lesson: Lesson) -> Prediction:
        items, histories = Items(draft, self._trained_ids[1]), self.histories(draft)
        codes, rival = np.array([items.add(item) for item in ids]), histories.last_item()
        keys = [histories.key(user) for user in users]
        given = {key: histories.of(key) for key in set(keys)}
        involved = np.array(sorted({*codes.tolist(), rival or 0}.union(*given.values())))
        table, place_of = self._shelf.rows(draft, involved), involved.searchsorted
        scale = draft.block("ratings", 1, STATISTICS), draft.vector("range", 2)
        said, values = np.zeros((2, len(codes)))
        for row, (code, weight) in enumerate(zip(codes.tolist(), lesson.weights, strict=True)):
            history, own = given[keys[row]], table[place_of(code)]
            catalogue = self._shelf.catalogue(table, self._scale(*scale))
            taste = catalogue.fold_in(place_of([*history]), _values(history))
            said[row] = _said(catalogue, taste, int(place_of(code)))
            if not self.target:
                # An event is scored by whether its item outranks that of the event before.
                other = (
                    said[row] if rival is None else _said(catalogue, taste, int(place_of(rival)))
                )
                said[row] = (np.sign(said[row] - other) - 1) / 2
            if weight:
                values[row] = self._admit(lesson.y[row], *scale) if self.target else weight
                self._shelf.wake(own, ids[row])
                catalogue = replace(catalogue, scale=self._scale(*scale))
                self._shelf.teach(own, catalogue, taste, values[row], weight)
                histories.extend(history, code, values[row])
                rival = code
        taught = np.flatnonzero(lesson.weights)
        changed = np.unique(codes[taught])
        table[:, CHANGED_AT] = histories.events + len(taught)
        draft.put("shelf", changed, table[place_of(changed)])
        histories.record([keys[row] for row in taught], codes[taught], values[taught])
        return Prediction(said, scores=None if self.target else said)

    def _admit(self, rating: float, ratings: Matrix, bounds: Vector) -> float:
        """The rating, tamed. A trained scale stays, since the vectors are in its units."""
        value = tamed(ratings, 0, rating)
        if self.origin:
            return value
        if observe(ratings, 0, rating, 1.0):
            bounds[:] = value = ratings[0, MEAN]
        bounds[:] = min(bounds[0], value), max(bounds[1], value)
        return value

    def summary(self, draft: Draft, features: Features, target: Target) -> dict[str, Any]:
        live = self.recommender(draft)
        catalogue = live.catalogue
        stranger = catalogue.fold_in(np.empty(0, np.int64), np.empty(0))
        starters = catalogue.top(stranger, _LIST_LENGTH)[0].tolist()
        return {
            "feedback": "ratings" if self.target else "implicit",
            "items": int(np.count_nonzero(catalogue.trust)),
            **({"mean_rating": catalogue.scale.mean} if catalogue.scale else {}),
            "top_for_a_new_user": [live.item_id(code) for code in starters],
        }


class ContentLearner(RecommenderLearner):
    """Items keep the vectors that their features give them. One without features is average."""

    honours = RecommenderLearner.honours | {"item_features"}
    learns_vectors = False
    usual_l2 = 0.3

    def start(self, draft: Draft, side_tables: Mapping[str, Table]) -> None:
        super().start(draft, side_tables)
        if self.origin:
            return
        described, items, name = (
            side_tables["item_features"],
            Items(draft, _NO_IDS),
            self.params.item,
        )
        key = name if name in described.schema.by_name else described.schema.names[0]
        ids = as_category(described, key).schema.by_name[key].levels
        vectors, _, _ = item_vectors(described, name, ids, self.params.factors, Run())
        codes = np.array([items.add(item) for item in ids])
        table = self._shelf.rows(draft, codes)
        table[:, TRUST] = 1.0
        table[:, HEAD + 1 : HEAD + vectors.shape[1]] = vectors[:, :-1]
        draft.put("shelf", codes, table)


def _known(
    live: _Live, users: list[Label | None], items: list[Label | None]
) -> tuple[list[Taste | None], list[int | None]]:
    tastes = {user: live.taste_of(user) for user in set(users) if user is not None}
    codes = [None if item is None else live.item_code(item) for item in items]
    return [None if user is None else tastes[user] for user in users], codes


def _values(history: History) -> Vector:
    return np.fromiter(history.values(), np.float64, len(history))


def _said(catalogue: Catalogue, taste: Taste | None, item: int | None) -> float:
    """What is unknown adds nothing: the mean and the known side's bias remain."""
    space = catalogue.rating or catalogue.interest
    assert space is not None
    score = 0.0 if item is None else space.offsets[item]
    if taste:
        user = taste.rating if catalogue.scale else taste.interest
        score += user[space.factors :].sum() if item is None else space.vectors[item] @ user
    return float(catalogue.scale.rating(np.array(score)) if catalogue.scale else score)
