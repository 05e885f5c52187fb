"""MLflow's scoring server. Its four paths follow `/v1/models/{model}`, as it serves one model."""

import re
from collections.abc import Sequence
from functools import partial
from importlib import metadata
from typing import Any, Self

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel, Field, model_validator

from app.errors import InvalidInput, quoted
from app.models.references import Reference
from app.serving.cache import model_cache
from app.serving.predict import answer_rows
from app.serving.protocols import UnevenColumns, rows_of_columns, sized, status_of
from app.tables.json_text import load_json
from app.tables.rows import Titled
from app.tables.table import Label
from app.web.examples import HOUSE
from app.web.front import hot
from app.web.openapi import error_responses
from app.web.problems import REWORDINGS
from app.web.responses import Json
from app.web.rows import RowsBody


class MlflowError(BaseModel):
    error_code: str
    message: str


class MlflowPredictions(BaseModel):
    predictions: list[Label | list[float] | None]


router = APIRouter(
    prefix="/v1/models/{model}",
    tags=["MLflow scoring"],
    responses=error_responses(MlflowError.model_json_schema()),
)

_FORMS = ("dataframe_split", "dataframe_records", "instances", "inputs")
_MEDIA_TYPE = re.compile(
    r'(?:application/json|(?P<csv>text/csv|application/csv))\s*(?:;\s*charset="?utf-8"?)?', re.I
)
_ERROR_CODES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "RESOURCE_DOES_NOT_EXIST",
    429: "REQUEST_LIMIT_EXCEEDED",
}
_ABSENT_COLUMN = re.compile(r"(The rows lack|Row \d+ lacks) the column")
_CONTENT = {
    "application/json": {"schema": {"type": "object"}, "example": {"dataframe_records": [HOUSE]}},
    "text/csv": {"schema": {"type": "string"}},
}


class _Split(BaseModel):
    columns: list[str | int] | None = None
    data: list[Any]

    def rows(self) -> Sequence[Any]:
        rows = _as_rows(self.data)
        if self.columns is None:
            return rows
        names = list(map(str, self.columns))
        if len(set(names)) < len(names):
            raise InvalidInput("`columns` names a column twice. Send each once.")
        for number, row in enumerate(rows, 1):
            if not isinstance(row, list) or len(row) != len(names):
                raise InvalidInput(
                    f"Row {number} of `data` does not fit `columns`. "
                    f"Send a list of {len(names):,} values."
                )
        # A frame made from an array has its positions for names.
        if self.columns == list(range(len(names))):
            return rows
        return Titled(names, rows)


class _Invocation(BaseModel):
    dataframe_split: _Split | None = None
    dataframe_records: list[Any] | None = None
    instances: list[Any] | dict[str, Any] | None = Field(None, union_mode="left_to_right")
    inputs: list[Any] | dict[str, Any] | None = Field(None, union_mode="left_to_right")

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if sum(getattr(self, form) is not None for form in _FORMS) != 1:
            raise ValueError(f"Send an object with exactly one of {quoted(_FORMS)}")
        return self

    def rows(self) -> Sequence[Any]:
        if self.dataframe_split:
            return self.dataframe_split.rows()
        given = self.dataframe_records or self.instances or self.inputs or []
        if isinstance(given, list):
            return _as_rows(given)
        if all(isinstance(cells, list) for cells in given.values()):
            return rows_of_columns(given)
        return [given]


def _as_rows(listed: list[Any]) -> list[Any]:
    """A bare value is a row of one column."""
    return [row if isinstance(row, list | dict) else [row] for row in listed]


def _rows(content: bytes) -> Sequence[Any]:
    return _Invocation.model_validate(load_json(content)).rows()


def _refusal(problem: dict[str, Any]) -> Response:
    status = status_of(problem)
    code = _ERROR_CODES.get(status, "BAD_REQUEST" if status < 500 else "INTERNAL_ERROR")
    # MLflow has a code of its own for these two faults.
    if problem["code"] == UnevenColumns.code or _ABSENT_COLUMN.match(problem["detail"]):
        code = "INVALID_PARAMETER_VALUE"
    return Json({"error_code": code, "message": problem["detail"]}, status)


REWORDINGS[re.compile(r"/v1/models/[^/]+/(invocations|ping|health|version)")] = _refusal


@router.post(
    "/invocations",
    response_model=MlflowPredictions,
    responses={415: {"content": {"text/plain": {"schema": {"type": "string"}}}}},
    openapi_extra={"requestBody": {"required": True, "content": _CONTENT}},
)
@hot("POST", "invocations")
async def mlflow_invocations(model: Reference, request: Request) -> Response:
    """Predict from `dataframe_split`, `dataframe_records`, `instances`, `inputs` or CSV."""
    version = model_cache(request).resolve(model)
    media_type = _MEDIA_TYPE.fullmatch(request.headers.get("content-type", ""))
    if media_type is None:
        return PlainTextResponse(
            "Set Content-Type to application/json or text/csv, with no parameter but "
            "charset=utf-8.",
            415,
        )
    content = await request.body()
    rows = None if media_type["csv"] else await sized(content, partial(_rows, content))
    answer = await answer_rows(request, version, RowsBody(content, {"format": "csv"}, rows, {}))
    return Json({"predictions": answer["predictions"]})


@router.get("/health", include_in_schema=False)
@router.get("/ping", response_class=PlainTextResponse)
async def mlflow_ping(model: Reference, request: Request) -> Response:
    """200 if the model exists. `/health` is the same."""
    model_cache(request).resolve(model)
    return PlainTextResponse("\n")


@router.get("/version", response_class=PlainTextResponse)
async def mlflow_version(model: Reference, request: Request) -> Response:
    """The release of fitserve, where MLflow gives its own."""
    model_cache(request).resolve(model)
    return PlainTextResponse(metadata.version("fitserve"))
