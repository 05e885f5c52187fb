"""Score with a `fitserve` bundle in plain Python, with no server.

from app.offline import load

model = load("house-price-1.fitserve")
model.predict([{"area": 1650, "bedrooms": 3}])["predictions"]
"""

from functools import cached_property
from pathlib import Path
from typing import Any

import orjson

from app.arrays import Array, Integers
from app.errors import InvalidInput, NotFound, quoted
from app.exports.opening import Learning, open_bundle
from app.files.images import decode
from app.ml.ocr.reader import Reader
from app.ml.online.sheet import Sheet
from app.ml.recommend.catalogue import NO_ITEMS, Recommends
from app.ml.recommend.recommender import Named, Recommender
from app.ocr import answers
from app.storage.encoding import to_json
from app.tables.table import Label


class Model:
    """It never changes, so threads may share it."""

    def __init__(self, packed: bytes) -> None:
        bundle, self._model = open_bundle(packed)
        self.description: dict[str, Any] = bundle.manifest.document.model_dump()

    def predict(self, rows: list[Any], explain: bool = False) -> dict[str, Any]:
        """The service's answer to these rows, which are dicts, or lists in feature order."""
        if isinstance(self._model, Reader):
            raise InvalidInput("This model reads text in images, and takes no rows. Use `read`.")
        if not isinstance(rows, list):
            raise InvalidInput('Give a list of rows: `frame.to_dict("records")` or `X.tolist()`.')
        if isinstance(self._model, Learning):
            live, state = self._model
            answer = live.answer(state, Sheet.of_objects(live.objects(state, rows, False)), explain)
        else:
            answer = self._model.answer(self._model.table_of(rows), explain)
        return _plain(answer)

    def read(self, image: str | Path | bytes, crop: bool = False) -> dict[str, Any]:
        """The service's answer to an image file, given by its path or its bytes."""
        if not isinstance(self._model, Reader):
            raise InvalidInput("This model takes rows, and no images. Use `predict`.")
        pixels = decode(_content(image), "The image")
        return _plain(answers.answer(pixels, answers.read(self._model, pixels, crop)))

    def recommend(self, user: Label | None = None, count: int = 10) -> list[dict[str, Any]]:
        """The best items that the user does not have yet. A stranger gets what anyone would."""
        catalogue = self._recommender.catalogue
        taste = None if user is None else self._recommender.taste_of(user)
        taste = taste or catalogue.fold_in(NO_ITEMS, NO_ITEMS.astype(float))
        return self._listed(*catalogue.top(taste, count))

    def similar(self, item: Label, count: int = 10) -> list[dict[str, Any]]:
        if (code := self._recommender.item_code(item)) is None:
            raise NotFound(f"This model knows no item {quoted([item])}. Give an id as uploaded.")
        return self._listed(*self._recommender.catalogue.similar(code, count))

    def _listed(self, codes: Integers, scores: Array) -> list[dict[str, Any]]:
        pairs = zip(codes.tolist(), scores.tolist(), strict=True)
        return [{"item": self._recommender.item_id(code), "score": score} for code, score in pairs]

    @cached_property
    def _recommender(self) -> Recommends:
        model = self._model
        if isinstance(model, Learning):
            if found := model.state.read(model.model.learner.recommender):
                return found
        elif not isinstance(model, Reader) and isinstance(model.estimator, Recommender):
            users, items = (model.schema.by_name[name] for name in model.plan.features.names)
            return Named(model.estimator, users, items)
        raise InvalidInput("This model is no recommender, and lists no items. Use `predict`.")


def load(source: str | Path | bytes) -> Model:
    """A bundle, by its path or its bytes."""
    return Model(_content(source))


def _content(source: str | Path | bytes) -> bytes:
    return source if isinstance(source, bytes) else Path(source).read_bytes()


def _plain(answer: dict[str, Any]) -> dict[str, Any]:
    plain: dict[str, Any] = orjson.loads(to_json(answer))
    return plain
