"""The catalogues are imported on first use, and off the event loop, as they load matplotlib."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Path, Query, Request, Response
from pydantic import BaseModel, Field

from app.datasets.endpoints import Reference as DatasetReference
from app.errors import InvalidInput, NotFound, did_you_mean
from app.files.endpoints import FILE_BODY
from app.gallery.plot import Plot, PlotQuery
from app.jobs import queue
from app.models.live import live_models
from app.models.references import Reference, resolve
from app.models.service import document_of
from app.ocr.reading import ReadOptions, read_request
from app.web.openapi import FILE_SCHEMA
from app.web.responses import Json, Page, whole_page
from app.web.state import CurrentStore

router = APIRouter(prefix="/v1", tags=["Plots"])

Catalogue = Callable[[], Iterable[Plot]]

_MEDIA_TYPES = {"svg": "image/svg+xml", "png": "image/png", "gif": "image/gif"}
# Client generators drop an answer that has only image types.
_DOCUMENTED = ("application/octet-stream", *_MEDIA_TYPES.values())
_IMAGE: dict[int | str, dict[str, Any]] = {
    200: {"content": {each: {"schema": FILE_SCHEMA} for each in _DOCUMENTED}}
}
_MISFITS = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RuntimeError)
_STAGES = "stages"
# One figure is drawn at a time, and those that wait must not use up the requests' threads.
_EASEL = ThreadPoolExecutor(1, thread_name_prefix="plots")


class ListedPlot(BaseModel):
    name: str
    title: str
    description: str
    formats: list[str]
    options: list[str] = Field(description="The query options that it takes beside `format`.")


class StagesQuery(ReadOptions):
    format: Literal["svg", "png"] = "svg"


async def _of_dataset(dataset: DatasetReference, store: CurrentStore) -> Catalogue:
    def catalogue() -> Iterable[Plot]:
        from app.gallery import datasets

        return datasets.plots(store, dataset)

    return catalogue


async def _of_model(
    model: Reference, request: Request, store: CurrentStore
) -> AsyncIterator[Catalogue]:
    version = resolve(store.database.raw(), model)
    history = await live_models(request).history(version) if version.online else None

    def catalogue() -> Iterable[Plot]:
        from app.gallery import models, stored

        if history is not None:
            return models.live_plots(history)
        return models.plots(stored.StoredModel(store, version))

    try:
        yield catalogue
    except _MISFITS as error:
        with store.database.read() as connection:
            if "imported_from" not in document_of(connection, version):
                raise
        raise InvalidInput(
            "This model was imported, and its bundle's metrics or history do not fit it. "
            "Export and import it again."
        ) from error


async def _of_job(job_id: str, store: CurrentStore) -> Catalogue:
    def catalogue() -> Iterable[Plot]:
        from app.gallery import jobs

        return jobs.plots(store, queue.find(store, job_id).result or {})

    return catalogue


def _image(catalogue: Catalogue, name: str, query: PlotQuery, owner: str) -> bytes:
    plots = {plot.name: plot for plot in catalogue()}
    if name == _STAGES:
        raise InvalidInput(f'"{_STAGES}" shows a reader at work. POST an image to this plot.')
    if name not in plots:
        raise NotFound(f'This {owner} has no plot "{name[:100]}". {did_you_mean(name, plots)}')
    return plots[name].image(query)


async def _drawn(draw: Callable[[], bytes], format: str) -> Response:
    """The context says who is asking, and so which datasets may be drawn."""
    image = await asyncio.wrap_future(_EASEL.submit(copy_context().run, draw))
    return Response(image, media_type=_MEDIA_TYPES[format])


def _add_routes(owner: str, path: str, find: Callable[..., Any], example: str) -> None:
    def list_plots(catalogue: Annotated[Catalogue, Depends(find)]) -> Json:
        return whole_page([plot.listing() for plot in catalogue()])

    async def draw_plot(
        catalogue: Annotated[Catalogue, Depends(find)],
        name: Annotated[str, Path(examples=[example])],
        query: Annotated[PlotQuery, Query()],
    ) -> Response:
        return await _drawn(lambda: _image(catalogue, name, query, owner), query.format)

    router.get(
        f"{path}/plots",
        name=f"list_{owner}_plots",
        description=f"The plots that can be drawn of this {owner}.",
        response_model=Page[ListedPlot],
    )(list_plots)
    router.get(
        f"{path}/plots/{{name}}",
        name=f"draw_{owner}_plot",
        description="One of the listed plots, as an image.",
        response_class=Response,
        responses=_IMAGE,
    )(draw_plot)


@router.post(
    f"/models/{{model}}/plots/{_STAGES}",
    response_class=Response,
    responses=_IMAGE,
    openapi_extra=FILE_BODY,
)
async def draw_reading_stages(
    model: Reference, request: Request, query: Annotated[StagesQuery, Query()]
) -> Response:
    """An image, sent as to `read`, with what detection, segmentation and recognition made of it."""
    read = await read_request(request, model, query.crop)

    def draw() -> bytes:
        from app.gallery.reading import stages
        from app.plots.chart import render

        return render(lambda: stages(read.image, read.reading), query.format)

    return await _drawn(draw, query.format)


_add_routes("dataset", "/datasets/{dataset}", _of_dataset, "histogram")
_add_routes("model", "/models/{model}", _of_model, "residuals")
_add_routes("job", "/jobs/{job_id}", _of_job, "learning_curve")
