"""Builds the application from the feature folders."""

import gc
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from types import SimpleNamespace
from typing import cast

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from pydantic import ValidationError
from starlette.datastructures import State
from starlette.exceptions import HTTPException

from app.access import endpoints as access
from app.access.gate import guarded
from app.console import endpoints as console
from app.datasets import endpoints as datasets
from app.errors import FitserveError
from app.exports import endpoints as exports
from app.files import endpoints as files
from app.gallery import endpoints as gallery
from app.jobs import endpoints as jobs
from app.jobs.watch import JobWatch
from app.lifetime import exit_with_parent
from app.models import algorithms, aliases
from app.models import endpoints as models
from app.ocr import endpoints as ocr
from app.online import endpoints as online
from app.online.service import Online
from app.operations import endpoints as operations
from app.operations.counts import RequestCounts
from app.operations.logs import configure_logs
from app.operations.requests import Observed
from app.serving import kserve, mlflow, predict, recommend
from app.serving.cache import ModelCache
from app.settings import Settings
from app.storage.store import Store
from app.web.front import Front
from app.web.openapi import document_problems
from app.web.problems import problem_response

_INTRODUCTION = """
From a file to a prediction in three calls, each with a working example under **Try it out**:

1. `POST /v1/datasets` with the name `houses`.
2. `POST /v1/jobs/train`, which has an example for each algorithm.
3. `POST /v1/models/house-price/predict`.

If the service needs a key, press **Authorize** first.
"""
_ROUTERS = [
    datasets.router,
    files.router,
    jobs.router,
    predict.router,
    recommend.router,
    ocr.router,
    online.router,
    models.router,
    aliases.router,
    algorithms.router,
    exports.router,
    kserve.router,
    mlflow.router,
    gallery.router,
    access.router,
    operations.router,
    console.router,
]


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    store = app.state.store = Store(app.state.settings)
    app.state.model_cache = ModelCache(store)
    app.state.job_watch = JobWatch(store)
    app.state.live_models = Online(store)
    with app.state.job_watch.listening(), app.state.live_models.running():
        # Start-up's objects never die, and scanning them again would stall requests.
        gc.freeze()
        yield


async def health() -> operations.Health:
    """200 once the service is ready."""
    return operations.Health()


def build_api(settings: Settings) -> FastAPI:
    app = FastAPIOffline(
        title="fitserve",
        version=version("fitserve"),
        description=_INTRODUCTION,
        docs_url=None,
        redoc_url=None,
        lifespan=_lifespan,
        generate_unique_id_function=lambda route: route.name,
    )
    # Starlette's own state finds each attribute only after a failed look-up, on every request.
    app.state = cast(State, SimpleNamespace())
    app.state.settings = settings
    app.state.request_counts = RequestCounts(settings)
    for router in _ROUTERS:
        app.include_router(router)
    app.get("/health", tags=["Service"])(health)
    for error in (FitserveError, HTTPException, RequestValidationError, ValidationError, Exception):
        app.add_exception_handler(error, problem_response)
    document_problems(app)
    return app


def create_app() -> Observed:
    """What each API process runs. Its settings come from the environment."""
    exit_with_parent()
    settings = Settings()
    # Forms spool there, privately, and a full disk is reported as that.
    tempfile.tempdir = str(settings.data_dir.resolve())
    configure_logs(settings.log_level)
    api = build_api(settings)
    return Observed(guarded(Front(api, settings), api), api.state.request_counts)
