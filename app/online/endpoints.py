import asyncio
from collections.abc import AsyncIterator
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Depends, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.sse import EventSourceResponse, ServerSentEvent

from app.errors import NotFound
from app.models.references import Reference, Version
from app.models.schemas import ListedVersion
from app.online import ranking, versions
from app.online.feed import Update
from app.online.schemas import (
    CreateRequest,
    FeedbackAnswer,
    FeedbackRequest,
    LearnAnswer,
    Ranking,
    RankRequest,
    Rollback,
    RollbackRequest,
    Snapshot,
    Status,
)
from app.online.service import Online
from app.serving.cache import model_cache
from app.storage.encoding import to_json
from app.tables.table import Label
from app.web.caller import caller
from app.web.front import hot
from app.web.idempotency import KeyHeader, RequestKey, request_key
from app.web.openapi import rows_body
from app.web.responses import Json
from app.web.rows import RowsBody, receive_rows

router = APIRouter(prefix="/v1/models", tags=["Online learning"])

_EVENT_SECONDS = 0.25
_OFFER = {"route": "AMS-BER", "price": 9.5, "accepted": True}
_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "A repeat with the same key gets the first answer and is not learned again.",
    "schema": {"type": "string"},
}


def _online(request: Request) -> Online:
    online: Online = request.app.state.live_models
    return online


async def _key(request: Request, key: KeyHeader = None) -> RequestKey | None:
    return request_key(request, key, await request.body())


Key = Annotated[RequestKey | None, Depends(_key)]


@router.post("", status_code=201, response_model=ListedVersion)
def create_model(body: CreateRequest, request: Request, key: Key) -> Json:
    """Make a live model, which needs no dataset: it learns from `learn` and `feedback`."""
    caller.get().require_model(body.name)
    return Json(versions.create(_online(request).store, body, key), 201)


@router.post(
    "/{model}/learn",
    response_model=LearnAnswer,
    openapi_extra=rows_body([_OFFER]) | {"parameters": [_KEY]},
)
@hot("POST", "learn")
async def learn(model: Reference, request: Request) -> Json:
    """Learn these rows in order, all or none. 200 means that they are on disk.

    The body may also be JSON Lines, CSV, Arrow or any other table file. A frozen version stays as
    it is: a live one is opened from it, and the name or alias follows.
    """
    body = await receive_rows(request)
    given = request, request.headers.get("idempotency-key"), body.content
    key = request_key(*given) if body.quick else await run_in_threadpool(request_key, *given)
    return Json(await _online(request).learn(model, body, key))


@router.post("/{model}/feedback", response_model=FeedbackAnswer)
async def feedback(model: Reference, body: FeedbackRequest, request: Request, key: Key) -> Json:
    """Label rows that `predict` or `rank` stored under `ids`. Each id is learned once."""
    update = Update(key, labels=[(label.id, label.value) for label in body.labels])
    return Json(await _online(request).feedback(model, update, len(await request.body())))


@router.post("/{model}/rank", response_model=Ranking)
async def rank(model: Reference, body: RankRequest, request: Request, key: Key) -> Json:
    """Order candidates by the positive class's probability, or by that times a `value`."""
    online = _online(request)
    version, rows = online.resolve(model), [body.context | row for row in body.candidates]
    content = await request.body()
    answer, task, positive = await _predict(request, version, RowsBody(content, {}, rows, {}))
    scores = ranking.scores_of(answer, task, positive)
    if body.value is not None:
        with np.errstate(all="ignore"):
            scores = scores * ranking.values_of(rows, body.value)
    items = ranking.ranked(scores, body)
    result: dict[str, Any] = {"model": version.model, "version": version.number, "items": items}
    result |= {"positive": positive, "notes": answer["notes"]}
    shown = {item["index"] for item in items}
    return Json(await online.keep(version, body, rows, answer, shown, key, result))


async def _predict(
    request: Request, version: Version, body: RowsBody
) -> tuple[dict[str, Any], str, Label | None]:
    """Any version's answer, with its task and positive class."""
    if version.online:
        replica = await _online(request).replica(version)
        answer = await _online(request).predict(version, body, explain=False)
        return answer, replica.model.task, replica.state.read(replica.model.positive)
    fitted = await model_cache(request).get(version)
    answer = await run_in_threadpool(lambda: fitted.answer(fitted.table_of(body.rows or [])))
    target = fitted.target
    return answer, target.task, target.classes[target.positive] if target.binary else None


@router.get("/{model}/status", response_model=Status)
async def get_status(model: Reference, request: Request) -> Json:
    """How learning goes: metrics overall and of late, drift, and rows that await labels."""
    online = _online(request)
    return Json(await online.status(online.resolve(model)))


async def _existing(model: Reference, request: Request) -> str:
    _online(request).resolve(model)
    return model


@router.get("/{model}/events", response_class=EventSourceResponse)
async def follow_model(
    model: Annotated[str, Depends(_existing)], request: Request
) -> AsyncIterator[ServerSentEvent]:
    """A `status` event at once and then as the model learns, and `drift` when the error rises.

    It follows a name or alias to each new version, and ends with `end` if the model is deleted.
    """
    online, sent = _online(request), None
    alarms: dict[str, int] = {}
    try:
        while True:
            version = online.resolve(model)
            if version.online and version != sent:
                status, sent = await online.status(version), version
                data, count = to_json(status).decode(), status["drift"]["error"]["alarms"]
                yield ServerSentEvent(event="status", raw_data=data)
                if count > alarms.get(version.id, count):
                    yield ServerSentEvent(event="drift", raw_data=data)
                alarms = {version.id: count}
            await asyncio.sleep(_EVENT_SECONDS)
    except NotFound as error:
        yield ServerSentEvent(event="end", raw_data=to_json(error.problem()).decode())


@router.post("/{model}/snapshots", status_code=201, response_model=Snapshot)
def take_snapshot(model: Reference, request: Request, key: Key) -> Json:
    """Freeze the live version, to roll back to. The name or alias goes on in a new live one."""
    online = _online(request)
    return Json(versions.snapshot(online.store, online.replicas, model, key), 201)


@router.post("/{model}/rollback", response_model=Rollback)
def roll_back(model: Reference, body: RollbackRequest, request: Request, key: Key) -> Json:
    """Go on from a frozen version: a live one is opened from it, and the name or alias follows."""
    online = _online(request)
    return Json(versions.roll_back(online.store, online.replicas, model, body.version, key))
