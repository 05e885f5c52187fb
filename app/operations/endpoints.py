from typing import Literal

from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel

from app.errors import problem
from app.operations.health import checks
from app.web.problems import MEDIA_TYPE
from app.web.responses import Json
from app.web.state import CurrentStore

router = APIRouter(tags=["Service"])

_FAULTS = {
    "database": "The database cannot be read. Check its server, or the data folder and its disk.",
    "job_runner": "The job runner has stalled. See the log, and restart the service.",
}


class Health(BaseModel):
    status: Literal["ok"] = "ok"


@router.get("/health/live")
async def check_liveness() -> Health:
    """200 while this process answers at all."""
    return Health()


@router.get("/health/ready", response_model=Health)
def check_readiness(store: CurrentStore) -> Json:
    """200 while the database and the job runner work, and otherwise 503.

    A process that runs no jobs itself is ready without a runner.
    """
    working = checks(store)
    working["job_runner"] |= not store.settings.job_workers
    if faults := [_FAULTS[part] for part, works in working.items() if not works]:
        return Json(problem(503, "not_ready", " ".join(faults)), 503, media_type=MEDIA_TYPE)
    return Json(Health().model_dump())


@router.get("/metrics", response_class=PlainTextResponse)
async def get_metrics(request: Request, store: CurrentStore) -> PlainTextResponse:
    """Figures for Prometheus, over all workers."""
    from prometheus_client import generate_latest

    from app.operations.metrics import Figures

    figures = Figures(store, request.app.state.request_counts.totals())
    text = await run_in_threadpool(generate_latest, figures)
    return PlainTextResponse(text, media_type="text/plain; version=0.0.4")
