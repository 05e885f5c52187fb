"""Lists of items for a user, and items like a given one."""

from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Path, Query, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from app.arrays import Array, Integers
from app.errors import InvalidInput, NotFound, quoted
from app.ml.estimator import Options
from app.ml.model import FittedModel
from app.ml.recommend.catalogue import Recommends, Taste
from app.ml.recommend.recommender import Named, Recommender
from app.models.live import live_models
from app.models.references import Version
from app.serving.cache import model_cache
from app.tables.table import Label
from app.web.front import hot
from app.web.responses import Json

router = APIRouter(prefix="/v1/models/{model}", tags=["Recommendations"])

_MOST_LISTED = 10_000
_MOST_SENT = 100_000
# Up to here a list takes a millisecond or two at worst, and mostly less than a thread would cost.
_MOST_ITEMS_ON_THE_LOOP = 100_000

ModelPath = Annotated[
    str,
    Path(
        description="A recommender, named as for `predict`.", examples=["collaborative_filtering"]
    ),
]
Count = Annotated[int, Field(ge=1, le=_MOST_LISTED, description="The most items to list.")]
_USER_AND_COUNT = {
    "parameters": [
        {"name": "user", "in": "query", "schema": {"type": "string"}, "example": "1"},
        {
            "name": "count",
            "in": "query",
            "schema": TypeAdapter(Count).json_schema() | {"default": 10},
        },
    ]
}


class Rating(Options):
    item: Label
    rating: float | None = Field(
        None, description="For a model of events, how many there were: by default 1."
    )


class RecommendationRequest(Options):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [{"ratings": [{"item": 1, "rating": 5}], "exclude": [2], "count": 5}]
        }
    )

    user: Label | None = Field(None, description="Leave it out for someone new.")
    count: Count = 10
    ratings: list[Rating] | dict[str, float] = Field(
        [],
        max_length=_MOST_SENT,
        description="Added to what is known of the user, for this answer only. A list, or an "
        "object from item to rating.",
    )
    exclude: list[Label] = Field([], max_length=_MOST_SENT, description="Items never to list.")
    candidates: list[Label] | None = Field(
        None, max_length=_MOST_SENT, description="List only from these items."
    )


class ScoredItem(BaseModel):
    item: Label
    score: float = Field(description="Orders the list. For a rating, use `predict`.")


class ItemList(BaseModel):
    model: str
    version: int
    items: list[ScoredItem] = Field(description="Best first.")


class Recommendations(ItemList):
    cold_start: bool = Field(description="Nothing is known of the user: anyone would get this.")
    notes: list[str]


@router.get("/recommendations", response_model=Recommendations, openapi_extra=_USER_AND_COUNT)
@hot("GET", "recommendations")
async def recommendations(model: ModelPath, request: Request) -> Json:
    """The best items for a user, without those that they already rated or picked."""
    body = RecommendationRequest.model_validate(dict(request.query_params))
    return await tailored_recommendations(model, body, request)


@router.post("/recommendations", response_model=Recommendations)
async def tailored_recommendations(
    model: ModelPath, body: RecommendationRequest, request: Request
) -> Json:
    """The same, with items to exclude or choose from, or with ratings that the model lacks."""
    version, recommender = await _recommender(model, request)
    plain = not (body.ratings or body.exclude or body.candidates)
    if plain and len(recommender.catalogue.trust) <= _MOST_ITEMS_ON_THE_LOOP:
        return _answer(version, _recommend(recommender, body))
    return _answer(version, await run_in_threadpool(_recommend, recommender, body))


@router.get("/similar", response_model=ItemList)
async def similar(
    model: ModelPath,
    request: Request,
    item: Annotated[str, Query(examples=["1"], description="The item's id.")],
    count: Count = 10,
) -> Json:
    """The items most like this one. A score is a cosine, discounted for little-known items."""
    version, recommender = await _recommender(model, request)
    code = recommender.item_code(item)
    if code is None:
        raise NotFound(
            f'Model "{version.model}" knows no item {quoted([item])}. Send an id as it was '
            "uploaded, or train on data that has this item."
        )
    found = await run_in_threadpool(recommender.catalogue.similar, code, count)
    return _answer(version, {"items": _listed(recommender, *found)})


async def _recommender(model: str, request: Request) -> tuple[Version, Recommends]:
    cache = model_cache(request)
    version = cache.resolve(model)
    found: Recommends | None
    if version.online:
        found = await live_models(request).recommender(version)
    else:
        found = _named(await cache.get(version))
    if found is None:
        raise InvalidInput(
            f'"{model}" is a {version.algorithm} model, which lists no items. '
            "Train one with collaborative_filtering or content_based."
        )
    return version, found


def _named(model: FittedModel[Any]) -> Named | None:
    if not isinstance(model.estimator, Recommender):
        return None
    users, items = (model.schema.by_name[name] for name in model.plan.features.names)
    return Named(model.estimator, users, items)


def _answer(version: Version, fields: dict[str, Any]) -> Json:
    return Json({"model": version.model, "version": version.number} | fields)


def _recommend(recommender: Recommends, body: RecommendationRequest) -> dict[str, Any]:
    notes: list[str] = []
    taste = _taste(recommender, body, notes)
    candidates = None
    if body.candidates is not None:
        candidates = np.unique(_known(_codes(recommender, body.candidates, "candidates", notes)))
    excluded = _known([recommender.item_code(item) for item in body.exclude])
    found = recommender.catalogue.top(taste, body.count, excluded, candidates)
    items = _listed(recommender, *found)
    return {"items": items, "cold_start": not len(taste.items), "notes": notes}


def _taste(recommender: Recommends, body: RecommendationRequest, notes: list[str]) -> Taste:
    """The user's own, with the ratings sent folded in as if they had been the last rows."""
    catalogue = recommender.catalogue
    known = None if body.user is None else recommender.taste_of(body.user)
    if known and not body.ratings:
        return known
    values = dict(zip(known.items.tolist(), known.values.tolist(), strict=True)) if known else {}
    sent = _sent_values(body, of_events=catalogue.scale is None)
    codes = _codes(recommender, [item for item, _ in sent], "ratings", notes)
    for code, (_, value) in zip(codes, sent, strict=True):
        if code is not None:
            values[code] = value if catalogue.scale else value + values.get(code, 0)
    return catalogue.fold_in(np.array(list(values), np.int64), np.array(list(values.values())))


def _sent_values(body: RecommendationRequest, of_events: bool) -> list[tuple[Label, float]]:
    given: list[tuple[Label, float | None]] = (
        list(body.ratings.items())
        if isinstance(body.ratings, dict)
        else [(each.item, each.rating) for each in body.ratings]
    )
    for item, value in given:
        if value is None and not of_events:
            raise InvalidInput(f"Item {quoted([item])} in `ratings` needs a `rating`.")
        if value is not None and of_events and not 0 < value <= _MOST_SENT:
            raise InvalidInput(
                f"This model learned from events, so the `rating` of item {quoted([item])} is "
                f"how many there were: above 0 and at most {_MOST_SENT}. Leave it out for one."
            )
    return [(item, 1.0 if value is None else value) for item, value in given]


def _codes(
    recommender: Recommends, items: list[Label], field: str, notes: list[str]
) -> list[int | None]:
    codes = [recommender.item_code(item) for item in items]
    if unknown := [item for item, code in zip(items, codes, strict=True) if code is None]:
        notes.append(f"Unknown items in `{field}` were left out: {quoted(unknown)}.")
    return codes


def _known(codes: list[int | None]) -> Integers:
    return np.array([code for code in codes if code is not None], np.int64)


def _listed(recommender: Recommends, codes: Integers, scores: Array) -> list[dict[str, Any]]:
    pairs = zip(codes.tolist(), scores.tolist(), strict=True)
    return [{"item": recommender.item_id(code), "score": score} for code, score in pairs]
