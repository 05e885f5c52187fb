"""Both recommenders. A user is folded in from their history, so a rating counts at once.

An item's bias follows the errors in its ratings. In collaborative filtering so does its vector,
and an item that training never saw moves towards the other picks of those who pick it.
"""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np

from app.arrays import Integers, Matrix, Vector
from app.ml.estimator import Prediction
from app.ml.legend import Target
from app.ml.online.histories import Histories, History, Items, ids_of
from app.ml.online.learner import Batch, Features, Learner, Lesson
from app.ml.online.scaling import MEAN, STATISTICS, VARIANCE, inherited, observe, tamed
from app.ml.online.state import Draft, State
from app.ml.recommend.catalogue import Catalogue, Recommends, Scale, Space, Taste, as_interest
from app.ml.recommend.fitting import biased_penalty
from app.ml.recommend.item_features import item_vectors
from app.ml.run import Run
from app.tables.conform import as_category
from app.tables.table import Column, Label, Table, label_key

# An item's row: these two numbers, then for each space an offset and a vector. It counts only once
# it has some trust; until then the trained model's row does.
_TRUST, _COUNT, _HEAD = 0, 1, 2
_LIST_LENGTH = 10
_RATINGS_FOR_HALF_TRUST = 10.0
_BIAS_L2 = 3.0
_LEAST_RATE = 0.005
_VECTOR_RATE, _VECTOR_HEAD_START = 6.0, 20.0
_SHORTEST_USER = 0.3  # squared; a user who is barely known barely moves an item
_MOST_POPULARITY, _PICKS_FOR_POPULARITY = 0.02, 1000.0
_NO_IDS = Column(name="", type="category")


class RecommenderLearner(Learner):
    honours = frozenset({"user", "item", "factors", "l2"})
    reads_features = False
    predicts_quickly = False
    learns_vectors: ClassVar[bool] = True
    usual_l2: ClassVar[float] = 3.0
    _latest: tuple[object, int, Recommends] | None = None

    def id_columns(self) -> list[str]:
        return [self.params.user, self.params.item]

    @cached_property
    def _trained_ids(self) -> list[Column]:
        by_name = self.origin.schema.by_name if self.origin else {}
        return [by_name.get(name, _NO_IDS) for name in self.id_columns()]

    @cached_property
    def _base(self) -> Catalogue:
        """The trained catalogue, or one of the right shape without items."""
        if self.origin:
            catalogue: Catalogue = self.origin.estimator.catalogue  # type: ignore[attr-defined]
            return catalogue
        factors, none = self.params.factors, np.empty(0, np.float32)
        penalty = biased_penalty(factors, self.params.l2 or self.usual_l2, _BIAS_L2)
        space = Space(np.empty((0, factors + 1), np.float32), none, penalty, factors)
        return Catalogue(None, *((space, None) if self.target else (None, space)), none)

    @cached_property
    def _spaces(self) -> dict[str, tuple[Space, slice]]:
        """Each space that there is, and its offset and vector in an item's row."""
        spaces, start = {}, _HEAD
        for name in ("rating", "interest"):
            if space := getattr(self._base, name):
                spaces[name] = space, slice(start, start := start + 1 + space.vectors.shape[1])
        return spaces

    @cached_property
    def _width(self) -> int:
        return int(max(cut.stop for _, cut in self._spaces.values()))

    def start(self, draft: Draft, side_tables: Mapping[str, Table]) -> None:
        if scale := self._base.scale:
            ratings = inherited(1, np.array([scale.mean]), np.array([scale.spread]))
            draft.block("ratings", 1, STATISTICS)[:] = ratings
            draft.vector("range", 2)[:] = scale.lowest, scale.highest

    def _table(self, draft: Draft, codes: Integers) -> Matrix:
        table = draft.look("catalogue", codes, self._width)
        untouched = table[:, _TRUST] == 0
        trained = np.flatnonzero(untouched & (codes < len(self._base.trust)))
        if self.origin:
            counts = self.origin.estimator.item_counts  # type: ignore[attr-defined]
            table[trained, _TRUST] = self._base.trust[codes[trained]]
            table[trained, _COUNT] = counts[codes[trained]]
        for space, cut in self._spaces.values():
            table[untouched, cut.start + 1 + space.factors : cut.stop] = 1.0
            table[trained, cut.start] = space.offsets[codes[trained]]
            table[trained, cut.start + 1 : cut.stop] = space.vectors[codes[trained]]
        return table

    def _catalogue(self, table: Matrix, ratings: Matrix, bounds: Vector) -> Catalogue:
        """Its arrays are views of the table."""
        spaces = {
            name: replace(space, offsets=table[:, cut.start], vectors=table[:, cut][:, 1:])
            for name, (space, cut) in self._spaces.items()
        }
        spread = float(np.sqrt(ratings[0, VARIANCE])) or 1.0
        scale = Scale(ratings[0, MEAN], spread, *bounds) if self.target else None
        return Catalogue(scale, spaces.get("rating"), spaces.get("interest"), table[:, _TRUST])

    def histories(self, draft: Draft) -> Histories:
        return Histories(draft, self.origin, self._trained_ids[0], adds_up=not self.target)

    def recommender(self, draft: Draft) -> Recommends:
        """Kept until the state next changes, since making it copies every item."""
        state, edits = draft.state, draft.state.edits
        if self._latest and self._latest[:2] == (state, edits):
            return self._latest[2]
        items = Items(draft, self._trained_ids[1])
        table = self._table(draft, np.arange(len(items))).astype(np.float32)
        scale = draft.peek("ratings", 1, STATISTICS), draft.peek("range", 1, 2)[0]
        found = _Live(self, self._catalogue(table, *scale), items, state)
        self._latest = state, edits, found
        return found

    def run(self, draft: Draft, batch: Batch, lesson: Lesson) -> Prediction:
        users, ids = (ids_of(batch.sheet, name, lesson.learning) for name in self.id_columns())
        if lesson.learning:
            return self._learn(draft, users, ids, lesson)
        live = self.recommender(draft)
        tastes = {user: None if user is None else live.taste_of(user) for user in set(users)}
        codes = [None if item is None else live.item_code(item) for item in ids]
        pairs = zip(users, codes, strict=True)
        return Prediction(np.array([_said(live.catalogue, tastes[user], at) for user, at in pairs]))

    def details(self, draft: Draft, batch: Batch) -> dict[str, list[Any]]:
        live = self.recommender(draft)
        users, items = (ids_of(batch.sheet, name, False) for name in self.id_columns())
        known = {user for user in set(users) if user is not None and live.taste_of(user)}
        pairs = zip(users, items, strict=True)
        return {
            "cold_start": [
                user not in known or item is None or live.item_code(item) is None
                for user, item in pairs
            ]
        }

    def _learn(self, draft: Draft, users: list[Any], ids: list[Any], lesson: Lesson) -> Prediction:
        items, histories = Items(draft, self._trained_ids[1]), self.histories(draft)
        codes, rival = np.array([items.add(item) for item in ids]), histories.last_item()
        keys = [histories.key(user) for user in users]
        given = {
            key: histories.of(user) for key, user in dict(zip(keys, users, strict=True)).items()
        }
        involved = np.array(sorted({*codes.tolist(), rival or 0}.union(*given.values())))
        table = self._table(draft, involved)
        ratings, bounds = draft.block("ratings", 1, STATISTICS), draft.vector("range", 2)
        said, values = np.zeros((2, len(codes)))
        for row, (code, weight) in enumerate(zip(codes.tolist(), lesson.weights, strict=True)):
            history, place = given[keys[row]], int(involved.searchsorted(code))
            catalogue = self._catalogue(table, ratings, bounds)
            taste = catalogue.fold_in(involved.searchsorted(list(history)), _values(history))
            said[row] = _said(catalogue, taste, place)
            if not self.target:
                # An event is scored by whether its item outranks that of the event before.
                other = _said(catalogue, taste, int(involved.searchsorted(rival or 0)))
                said[row] = -0.5 if rival is None else (np.sign(said[row] - other) - 1) / 2
            if weight:
                values[row] = self._admit(lesson.y[row], ratings, bounds) if self.target else weight
                self._wake(table[place], ids[row])
                self._teach(
                    table[place],
                    self._catalogue(table, ratings, bounds),
                    taste,
                    values[row],
                    weight,
                )
                histories.extend(history, code, values[row])
                rival = code
        taught = np.flatnonzero(lesson.weights)
        changed = np.unique(codes[taught])
        draft.put("catalogue", changed, table[involved.searchsorted(changed)])
        histories.record([users[row] for row in taught], codes[taught], values[taught])
        return Prediction(said) if self.target else Prediction(said, scores=said)

    def _admit(self, rating: float, ratings: Matrix, bounds: Vector) -> float:
        """The rating, tamed. A trained model's scale stays, since its vectors are in those units."""
        first, value = not ratings.any(), tamed(ratings, 0, rating)
        if not self.origin:
            observe(ratings, 0, rating, 1.0)
            bounds[:] = (value, value) if first else (min(bounds[0], value), max(bounds[1], value))
        return value

    def _wake(self, row: Vector, item: Label) -> None:
        """With no training to go by, a new item gets a direction that depends on its id alone."""
        if self.learns_vectors and not (self.origin or row[_COUNT]):
            ((space, cut),) = self._spaces.values()
            random = np.random.default_rng(zlib.crc32(label_key(item).encode()))
            row[cut][1 : 1 + space.factors] = random.normal(0, space.factors**-0.5, space.factors)

    def _teach(
        self, row: Vector, catalogue: Catalogue, taste: Taste, value: float, weight: float
    ) -> None:
        count = row[_COUNT] = row[_COUNT] + weight
        if catalogue.rating and catalogue.scale:
            space, own = catalogue.rating, row[self._spaces["rating"][1]]
            error = (value - catalogue.scale.mean) / catalogue.scale.spread
            error -= own[0] + own[1:] @ taste.rating
            own[0] += error * min(weight * max(1 / (count + _BIAS_L2), _LEAST_RATE), 1.0)
            if self.learns_vectors:
                user = taste.rating[: space.factors].astype(np.float64)
                rate = max(_VECTOR_RATE / (count + _VECTOR_HEAD_START), _LEAST_RATE)
                step = error * min(weight * rate, 1.0) / (user @ user + _SHORTEST_USER)
                own[1 : 1 + space.factors] += step * user
        if catalogue.interest and as_interest(np.array([value]), catalogue.scale)[0][0]:
            space, own = catalogue.interest, row[self._spaces["interest"][1]]
            own[0] += (_MOST_POPULARITY - own[0]) / _PICKS_FOR_POPULARITY
            if self.learns_vectors and len(taste.items):
                others = space.vectors[taste.items, : space.factors].mean(axis=0)
                if not self.origin:
                    others /= np.linalg.norm(others) or 1.0
                vector = own[1 : 1 + space.factors]
                vector += (others - vector) * weight / (count + 1)
        earned = count / (count + _RATINGS_FOR_HALF_TRUST)
        row[_TRUST] = max(row[_TRUST], earned)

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
        described, items = side_tables["item_features"], Items(draft, _NO_IDS)
        key = (
            self.params.item
            if self.params.item in described.schema.by_name
            else described.schema.names[0]
        )
        ids = as_category(described, key).schema.by_name[key].levels
        vectors, _, _ = item_vectors(described, self.params.item, ids, self.params.factors, Run())
        codes = np.array([items.add(item) for item in ids])
        table = self._table(draft, codes)
        table[:, _TRUST] = 1.0
        table[:, _HEAD + 1 : _HEAD + vectors.shape[1]] = vectors[:, :-1]
        draft.put("catalogue", codes, table)


@dataclass(frozen=True)
class _Live:
    """One state's catalogue, with histories as they stand. It satisfies `Recommends`."""

    learner: RecommenderLearner
    catalogue: Catalogue
    items: Items
    state: State

    def taste_of(self, user: Label) -> Taste | None:
        return self.state.read(partial(self._taste, user))

    def _taste(self, user: Label, draft: Draft) -> Taste | None:
        histories = self.learner.histories(draft)
        if not histories.recent(user):
            taste: Taste | None = histories.trained_taste(user)
        else:
            listed = len(self.catalogue.trust)
            history = {item: value for item, value in histories.of(user).items() if item < listed}
            taste = self.catalogue.fold_in(np.array(list(history), np.int64), _values(history))
        return taste if taste and len(taste.items) else None

    def item_code(self, item: Label) -> int | None:
        code, trust = self.items.find(item), self.catalogue.trust
        return code if code is not None and code < len(trust) and trust[code] > 0 else None

    def item_id(self, code: int) -> Label:
        return self.items.id_of(code)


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
