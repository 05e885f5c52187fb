"""Predictions, and undoing a projection."""

from typing import Any

from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from app.arrays import dense
from app.errors import InvalidInput
from app.ml.estimator import Options
from app.ml.model import FittedModel
from app.models.live import live_models
from app.models.references import Reference, Version
from app.serving.cache import model_cache
from app.storage.store import Store
from app.tables.table import Column, Label, Schema, Table
from app.web.examples import HOUSE
from app.web.front import hot
from app.web.idempotency import RequestKey, once, request_key
from app.web.limits import check_rows
from app.web.openapi import rows_body
from app.web.responses import Json
from app.web.rows import RowsBody, receive_rows

router = APIRouter(prefix="/v1/models/{model}", tags=["Predictions"])

_FLAG = TypeAdapter(bool)
_EXPLAIN = {
    "name": "explain",
    "in": "query",
    "description": "Add each column's contribution, or the neighbours behind each answer.",
    "schema": {"type": "boolean", "default": False},
}
_IDS = {
    "type": "array",
    "items": {"type": ["string", "integer"]},
    "description": "One for each row, to label it later through `feedback`.",
}


class Predictions(BaseModel):
    """Some algorithms add fields, each with one entry for each row."""

    model_config = ConfigDict(extra="allow")

    model: str
    version: int
    predictions: list[Label | list[float] | None]
    classes: list[Label] | None = None
    probabilities: list[list[float]] | None = Field(None, description="Row by class.")
    scores: list[float | None] | None = Field(None, description="Log densities.")
    notes: list[str] = []


class Coordinates(Options):
    rows: list[list[float]] = Field(min_length=1)


class Reconstruction(BaseModel):
    model: str
    version: int
    features: list[str]
    rows: list[list[float]] = Field(description="In the order of `features`, in their own units.")


@router.post(
    "/predict",
    response_model=Predictions,
    openapi_extra=rows_body([HOUSE], ids=_IDS) | {"parameters": [_EXPLAIN]},
)
@hot("POST", "predict")
async def predict(model: Reference, request: Request) -> Json:
    """One answer for each row, in order.

    A row is an object, or a list in the order of the model's `features`. The body may also be
    JSON Lines or a table file, with the same options as an upload.
    """
    body = await receive_rows(request, ("ids", "pending_seconds", "explain"), ("explain",))
    explain = body.query.get("explain", body.fields.get("explain", False))
    explain = explain is not False and _FLAG.validate_python(explain)
    version = model_cache(request).resolve(model)
    answer: dict[str, Any] = {"model": version.model, "version": version.number}
    answer |= await answer_rows(request, version, body, explain)
    key = request_key(request, request.headers.get("idempotency-key"), body.content)
    if "ids" in body.fields:
        answer["ids"] = body.fields["ids"]
        answer = await live_models(request).remember(version, body, answer, key)
    elif key:
        answer = await run_in_threadpool(_first_answer, request.app.state.store, key, answer)
    return Json(answer)


async def answer_rows(
    request: Request, version: Version, body: RowsBody, explain: bool = False
) -> dict[str, Any]:
    """The one way from rows to an answer, whichever protocol brought them."""
    if version.online:
        return await live_models(request).predict(version, body, explain)
    cache = model_cache(request)
    model = await cache.get(version)
    if not body.quick or explain or model.estimator.predicts_slowly:
        return await run_in_threadpool(lambda: model.answer(_table(model, body), explain))
    # Each row is read alone, or one caller's "1,5" would settle what another's "1.234" means.
    table = _table(model, body)
    if table.rows == 1 and not table.unseen and (shared := await cache.passes.join(model, table)):
        return shared
    return model.answer(table)


def _table(model: FittedModel[Any], body: RowsBody) -> Table:
    if body.rows is not None:
        check_rows(len(body.rows))
        return model.table_of(body.rows)
    from app.tables.read import read_as

    table = read_as(body.content, model.schema, body.read_options())
    check_rows(table.rows)
    return table


def _first_answer(store: Store, key: RequestKey, answer: dict[str, Any]) -> dict[str, Any]:
    with store.database.write() as connection:
        return once(connection, store.settings, key, lambda: answer)


@router.post("/reconstruct", response_model=Reconstruction, openapi_extra=rows_body([[0.5, -1.0]]))
async def reconstruct(model: Reference, request: Request) -> Json:
    """Undo a projection: from the coordinates that `pca` or `ica` gave, back to rows.

    A row is a list of coordinates. The body may also be JSON Lines or a table file, with the
    coordinates in order, or in the column `prediction` that a `predict` job makes.
    """
    body = await receive_rows(request)
    cache = model_cache(request)
    version = cache.resolve(model)
    fitted = None if version.online else await cache.get(version)
    if fitted is None or fitted.target.task != "projection":
        raise InvalidInput(f'"{model}" is a {version.algorithm} model. Only pca and ica project.')
    rows = await run_in_threadpool(lambda: fitted.reconstruct(_coordinates(fitted, body)))
    names = fitted.plan.features.names
    return Json(
        {"model": version.model, "version": version.number, "features": names, "rows": rows}
    )


def _coordinates(model: FittedModel[Any], body: RowsBody) -> list[list[float]]:
    rows = body.rows
    if rows is None:
        from app.tables.read import read_as

        column = Column(name="prediction", type="vector", width=model.rehearse().values.shape[1])
        table = read_as(body.content, Schema(columns=[column]), body.read_options())
        rows = dense(table.vectors[column.name]).tolist()
    return Coordinates(rows=rows).rows
