"""The catalogues are imported on first use, and off the event loop, as they load matplotlib."""

import asyncio
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path, Query, Request, Response
from pydantic import BaseModel, Field

from app.datasets.endpoints import Reference as DatasetReference
from app.errors import NotFound, did_you_mean
from app.gallery.plot import Plot, PlotQuery
from app.jobs import queue
from app.models.live import live_models
from app.models.references import Reference, resolve
from app.web.openapi import FILE_SCHEMA
from app.web.responses import Json, Page, whole_page
from app.web.state import CurrentStore

router = APIRouter(prefix="/v1", tags=["Plots"])

Catalogue = Callable[[], Iterable[Plot]]

_MEDIA_TYPES = {"svg": "image/svg+xml", "png": "image/png", "gif": "image/gif"}
# Client generators drop an answer that has only image types.
_DOCUMENTED = ("application/octet-stream", *_MEDIA_TYPES.values())
# One figure is drawn at a time, and those that wait must not use up the requests' threads.
_EASEL = ThreadPoolExecutor(1, thread_name_prefix="plots")


class ListedPlot(BaseModel):
    name: str
    title: str
    description: str
    formats: list[str]
    options: list[str] = Field(description="The query options that it takes beside `format`.")


async def _of_dataset(dataset: DatasetReference, store: CurrentStore) -> Catalogue:
    def catalogue() -> Iterable[Plot]:
        from app.gallery import datasets

        return datasets.plots(store, dataset)

    return catalogue


async def _of_model(model: Reference, request: Request, store: CurrentStore) -> Catalogue:
    version = resolve(store.database.raw(), model)
    history = await live_models(request).history(version) if version.online else None

    def catalogue() -> Iterable[Plot]:
        from app.gallery import models, stored

        if history is not None:
            return models.live_plots(history)
        return models.plots(stored.StoredModel(store, version))

    return catalogue


async def _of_job(job_id: str, store: CurrentStore) -> Catalogue:
    def catalogue() -> Iterable[Plot]:
        from app.gallery import jobs

        return jobs.plots(store, queue.find(store, job_id).result or {})

    return catalogue


def _image(catalogue: Catalogue, name: str, query: PlotQuery, owner: str) -> bytes:
    plots = {plot.name: plot for plot in catalogue()}
    if name not in plots:
        raise NotFound(f'This {owner} has no plot "{name[:100]}". {did_you_mean(name, plots)}')
    return plots[name].image(query)


def _add_routes(owner: str, path: str, find: Callable[..., Any], example: str) -> None:
    def list_plots(catalogue: Annotated[Catalogue, Depends(find)]) -> Json:
        return whole_page([plot.listing() for plot in catalogue()])

    async def draw_plot(
        catalogue: Annotated[Catalogue, Depends(find)],
        name: Annotated[str, Path(examples=[example])],
        query: Annotated[PlotQuery, Query()],
    ) -> Response:
        image = await asyncio.wrap_future(_EASEL.submit(_image, catalogue, name, query, owner))
        return Response(image, media_type=_MEDIA_TYPES[query.format])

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
        responses={200: {"content": {each: {"schema": FILE_SCHEMA} for each in _DOCUMENTED}}},
    )(draw_plot)


_add_routes("dataset", "/datasets/{dataset}", _of_dataset, "histogram")
_add_routes("model", "/models/{model}", _of_model, "residuals")
_add_routes("job", "/jobs/{job_id}", _of_job, "learning_curve")
