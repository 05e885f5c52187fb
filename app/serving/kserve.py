"""The Open Inference Protocol (KServe V2) over REST, with what Triton and MLServer add to it."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from importlib import metadata
from typing import Any, TypeVar

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool

from app.arrays import Array
from app.errors import InvalidInput, did_you_mean
from app.ml.label_arrays import label_array
from app.models.live import live_models
from app.models.references import Reference, Version
from app.serving import kserve_schemas as schemas
from app.serving import kserve_tensors as tensors
from app.serving.cache import model_cache
from app.serving.kserve_tensors import InferenceRequest
from app.serving.predict import answer_rows
from app.serving.protocols import rows_of_columns, sized, status_of
from app.storage.encoding import to_json
from app.tables.raw import name_key
from app.tables.table import Column, Label, Schema
from app.web.caller import caller
from app.web.examples import HOUSE
from app.web.front import hot
from app.web.limits import check_json_size, check_tensors
from app.web.openapi import error_responses
from app.web.problems import REWORDINGS
from app.web.responses import Json
from app.web.rows import RowsBody
from app.web.state import CurrentStore

Endpoint = TypeVar("Endpoint", bound=Callable[..., Any])


router = APIRouter(
    prefix="/v2",
    tags=["Open Inference Protocol"],
    responses=error_responses(schemas.InferenceError.model_json_schema()),
)

_PLATFORM = "fitserve"
_ROW: dict[str, Any] = HOUSE
_EXAMPLE = {
    "inputs": [
        {
            "name": name,
            "shape": [1, 1],
            "datatype": tensors.datatype_of(label_array([value])),
            "data": [value],
        }
        for name, value in _ROW.items()
    ]
}
_BODY = {"content": {"application/json": {"schema": {"type": "object"}, "example": _EXAMPLE}}}


def _refusal(problem: dict[str, Any]) -> Response:
    return Json({"error": problem["detail"]}, status_of(problem))


REWORDINGS[re.compile(r"/v2(/.*)?")] = _refusal


def _of_model(method: str, action: str, **options: Any) -> Callable[[Endpoint], Endpoint]:
    """Route a call on a model, with and without `/versions/{version}`."""

    def register(endpoint: Endpoint) -> Endpoint:
        add = partial(router.add_api_route, endpoint=endpoint, methods=[method])
        add(f"/models/{{model}}{action}", **options)
        add(f"/models/{{model}}/versions/{{version}}{action}", include_in_schema=False)
        return endpoint

    return register


def _resolve(model: str, request: Request) -> Version:
    tag = request.path_params.get("version")
    return model_cache(request).resolve(f"{model}@{tag}" if tag else model)


@_of_model(
    "POST", "/infer", openapi_extra={"requestBody": _BODY}, response_model=schemas.InferenceResponse
)
@hot("POST", "infer", "/v2/models")
async def v2_infer(model: Reference, request: Request) -> Response:
    """Predict from one matrix, or from one tensor for each column. Tensors may be binary."""
    version, content = _resolve(model, request), await request.body()
    if request.headers.get("content-encoding", "identity") != "identity":
        limit = request.app.state.settings.max_request_bytes
        content = await run_in_threadpool(tensors.inflated, content, limit)
        await run_in_threadpool(check_json_size, content)
    inference, inputs = await sized(content, partial(tensors.decode, content, request.headers))
    check_tensors(inputs.values())
    matrix = (
        None if inference.given.content_type == "pd" else await _matrix(request, version, inputs)
    )
    rows = await sized(content, partial(_rows, inputs) if matrix is None else matrix.tolist)
    answer = await answer_rows(request, version, RowsBody(content, {}, rows, {}))
    return await sized(content, partial(_response, version, inference, answer))


async def _matrix(request: Request, version: Version, inputs: dict[str, Array]) -> Array | None:
    """A lone input holds whole rows, unless it is one of the model's columns."""
    (name, values), *others = inputs.items()
    if others:
        return None
    if values.size == len(values):
        schema = await _schema(request, version)
        if not schema.columns or name_key(name) in map(name_key, schema.names):
            return None
        if values.ndim == 1 and schema.flat_width > 1:
            return values[None]
    return values.reshape(len(values), -1)


def _rows(inputs: dict[str, Array]) -> Sequence[Any]:
    columns = {
        name: values.ravel() if values.size == len(values) else values.reshape(len(values), -1)
        for name, values in inputs.items()
    }
    return rows_of_columns({name: values.tolist() for name, values in columns.items()})


def _response(version: Version, inference: InferenceRequest, answer: dict[str, Any]) -> Response:
    if answer.get("classes") == []:
        raise InvalidInput("This model knows no class yet. Send it rows through `learn` first.")
    available, binary = _outputs(answer), inference.given.binary_data_output
    # MLServer's codecs, which state a content type, decode one output of one column.
    wanted = dict.fromkeys(["predict"] if inference.given.content_type else available, binary)
    if inference.outputs:
        asked = {each.name: each.given.binary_data for each in inference.outputs}
        wanted = {name: binary if own is None else own for name, own in asked.items()}
    for name in wanted.keys() - available.keys():
        raise InvalidInput(
            f'This model has no output "{name[:60]}". {did_you_mean(name, available)}'
        )
    parameters = {"classes": to_json(answer["classes"]).decode()} if "classes" in answer else {}
    if answer["notes"]:
        parameters["notes"] = " ".join(answer["notes"])
    head = {"model_name": version.model, "model_version": str(version.number)}
    body, headers = tensors.encode(
        head | {"id": inference.id or "", "parameters": parameters},
        [(name, available[name], packed) for name, packed in wanted.items()],
    )
    return Response(body, headers=headers)


def _outputs(answer: dict[str, Any]) -> dict[str, Array]:
    if "classes" not in answer:
        scores = {"scores": answer["scores"]} if "scores" in answer else {}
        return {"predict": answer["predictions"]} | scores
    places: dict[Label, int] = {label: place for place, label in enumerate(answer["classes"])}
    labels = label_array(answer["classes"])[[places[label] for label in answer["predictions"]]]
    return {"predict": labels, "predict_proba": answer["probabilities"]}


async def _schema(request: Request, version: Version) -> Schema:
    if not version.online:
        return (await model_cache(request).get(version)).schema
    # A live model's columns have no fixed type, and it reads any of them from text.
    names = (await live_models(request).describe(version))["features"]
    return Schema(columns=[Column(name=name, type="text") for name in names])


async def _signature(request: Request, version: Version) -> dict[str, list[dict[str, Any]]]:
    """The outputs are those of a row of missing values, which any model can answer."""
    schema = await _schema(request, version)
    blank = RowsBody(b"", {}, [dict.fromkeys(schema.names)], {})
    answer = await answer_rows(request, version, blank)
    outputs = {} if answer.get("classes") == [] else _outputs(answer)
    return {
        "inputs": [_tensor(each.name, _datatype(each), each.width or 1) for each in schema.columns],
        "outputs": [
            _tensor(name, tensors.datatype_of(values), values.size)
            for name, values in outputs.items()
        ],
    }


def _tensor(name: str, datatype: str, width: int) -> dict[str, Any]:
    return {"name": name, "datatype": datatype, "shape": [-1, width]}


def _datatype(column: Column) -> str:
    if column.type == "category":
        return tensors.datatype_of(label_array(column.levels))
    return {"number": "FP64", "vector": "FP64", "boolean": "BOOL"}.get(column.type, "BYTES")


@_of_model("GET", "", response_model=schemas.ModelMetadata)
async def v2_model_metadata(model: Reference, request: Request) -> Json:
    """The model's versions, and the tensors that it takes and gives."""
    version = _resolve(model, request)
    query = "SELECT number FROM versions WHERE model = ? ORDER BY number"
    numbers = request.app.state.store.database.raw().execute(query, (version.model,))
    named = {"name": version.model, "versions": [str(number) for (number,) in numbers]}
    return Json(named | {"platform": _PLATFORM} | await _signature(request, version))


@_of_model("GET", "/config", response_model=schemas.ModelConfig)
async def v2_model_config(model: Reference, request: Request) -> Json:
    """The same tensors in the form of Triton's model configuration."""
    version = _resolve(model, request)
    config: dict[str, Any] = {"name": version.model, "platform": _PLATFORM, "max_batch_size": 0}
    for side, listed in (await _signature(request, version)).items():
        config[side.removesuffix("s")] = [
            {
                "name": tensor["name"],
                "data_type": f"TYPE_{tensor['datatype']}".replace("BYTES", "STRING"),
                "dims": tensor["shape"],
            }
            for tensor in listed
        ]
    return Json(config)


@_of_model("GET", "/ready", response_model=schemas.ModelReadiness)
async def v2_model_ready(model: Reference, request: Request) -> Json:
    """200 once the model is in memory, which this call brings about."""
    version = _resolve(model, request)
    await _schema(request, version)
    return Json({"name": version.model, "ready": True})


@router.get("", response_model=schemas.ServerMetadata)
async def v2_server_metadata() -> Json:
    """The service's name and release."""
    release = metadata.version("fitserve")
    return Json({"name": _PLATFORM, "version": release, "extensions": ["binary_tensor_data"]})


@router.get("/health/live", response_model=schemas.ServerLiveness)
async def v2_server_live() -> Json:
    """200 while the process runs."""
    return Json({"live": True})


@router.get("/health/ready", response_model=schemas.ServerReadiness)
def v2_server_ready(store: CurrentStore) -> Json:
    """200 while the database can be read."""
    store.database.raw().execute("SELECT 1 FROM models LIMIT 1").fetchall()
    return Json({"live": True, "ready": True})


@router.post("/repository/index", response_model=list[schemas.IndexedVersion])
def v2_repository_index(store: CurrentStore) -> Json:
    """Every version of every model. All are ready, since each loads on first use."""
    found = store.database.raw().execute("SELECT model, number FROM versions ORDER BY 1, 2")
    state = {"state": "READY", "reason": ""}
    seen = [(name, number) for name, number in found if caller.get().sees_model(name)]
    return Json([{"name": name, "version": str(number)} | state for name, number in seen])


@router.post("/repository/models/{model}/load", response_model=schemas.ModelReadiness)
async def v2_load_model(model: Reference, request: Request) -> Json:
    """Bring a model into memory ahead of its first use."""
    return await v2_model_ready(model, request)


@router.post("/repository/models/{model}/unload", include_in_schema=False)
async def v2_unload_model(model: Reference) -> None:
    raise InvalidInput(
        "fitserve frees memory by itself, and serves a model until it is deleted. "
        "Use DELETE /v1/models/{model}."
    )
