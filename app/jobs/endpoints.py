import inspect
import math
from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.sse import EventSourceResponse, ServerSentEvent
from sqlalchemy import select

from app.errors import Damaged, InvalidInput, NotFound
from app.jobs import queue
from app.jobs.contract import Inputs, JobRequest
from app.jobs.registry import KINDS
from app.jobs.schemas import JOBS, AnyJob, JobPage, Status
from app.jobs.watch import JobWatch
from app.storage.encoding import to_json
from app.storage.schema import jobs
from app.storage.store import UNFINISHED, Store
from app.web.caller import caller
from app.web.idempotency import KeyHeader, RequestKey, earlier_answer, once, request_key
from app.web.responses import Json, Paging
from app.web.state import CurrentStore

router = APIRouter(prefix="/v1/jobs", tags=["Jobs"])

Wait = Annotated[
    float,
    Query(
        ge=0,
        le=86_400,
        description="Hold the answer for up to this many seconds, until the job ends.",
        openapi_examples={"A minute": {"value": 60}},
    ),
]


def _not_ended(job: Any) -> dict[int | str, dict[str, Any]]:
    return {202: {"model": job, "description": "Not ended yet; `Location` says where to ask."}}


async def _watch(request: Request) -> JobWatch:
    watch: JobWatch = request.app.state.job_watch
    return watch


Watch = Annotated[JobWatch, Depends(_watch)]


def _submit(store: Store, body: JobRequest, key: RequestKey | None) -> str:
    request = caller.get().job_request(body.model_dump(mode="json", exclude_unset=True))
    with store.database.read() as connection:
        # A repeat must succeed even if its dataset has since been deleted.
        if earlier := earlier_answer(connection, store.settings, key):
            return str(earlier)
    inputs = Inputs(store)
    try:
        body.check(inputs)
    except NotFound as error:
        # The path is right; it is the body that is at fault.
        raise InvalidInput(error.detail) from error
    except (Damaged, FileNotFoundError):
        with store.database.read() as connection:
            inputs.confirm(connection)  # It is no damage if a file has just been deleted.
        raise

    def add() -> str:
        inputs.confirm(connection)
        limit = store.settings.max_queued_jobs
        return queue.add(connection, body.kind, request, inputs.pinned, limit)

    with store.database.write() as connection:
        job_id = once(connection, store.settings, key, add)
    store.job_changes.send()
    return job_id


def _add_submit_route(kind: type[JobRequest]) -> None:
    examples: Any = {name: {"value": value} for name, value in kind.examples.items()}

    async def submit(
        body: Annotated[kind, Body(openapi_examples=examples)],  # type: ignore[valid-type]
        request: Request,
        store: CurrentStore,
        watch: Watch,
        wait: Wait = 0,
        key: KeyHeader = None,
    ) -> Json:
        repeat = request_key(request, key, await request.body())
        return await get_job(await run_in_threadpool(_submit, store, body, repeat), watch, wait)

    router.post(
        f"/{kind.kind}",
        name=f"submit_{kind.kind}_job",
        description=inspect.getdoc(kind),
        response_model=JOBS[kind.kind],
        responses=_not_ended(JOBS[kind.kind]),
    )(submit)


for _kind in KINDS.values():
    _add_submit_route(_kind)


@router.get("", response_model=JobPage)
def list_jobs(store: CurrentStore, paging: Paging, status: Status | None = None) -> Json:
    """Newest first."""
    query = select(jobs).where(jobs.c.status == status) if status else select(jobs)
    with store.database.read() as connection:
        return paging.newest_first(
            connection,
            query,
            jobs.c.position,
            queue.describe,
            visible=lambda row: caller.get().sees_job(row.submitter, row.request),
        )


@router.get("/{job_id}", response_model=AnyJob, responses=_not_ended(AnyJob))
async def get_job(job_id: str, watch: Watch, wait: Wait = 0) -> Json:
    """A job's state, with its result or error once it has ended."""
    async for job in watch.follow(job_id, wait):
        latest = job
    if latest.status in UNFINISHED:
        return Json(queue.describe(latest), 202, {"Location": f"{router.prefix}/{job_id}"})
    return Json(queue.describe(latest))


def _existing_job(job_id: str, store: CurrentStore) -> str:
    """A stream cannot refuse once it has begun."""
    return str(queue.find(store, job_id).id)


@router.get("/{job_id}/events", response_class=EventSourceResponse)
async def follow_job(
    job_id: Annotated[str, Depends(_existing_job)], watch: Watch
) -> AsyncIterator[ServerSentEvent]:
    """`progress` events with `status`, `progress` and `cost`, then one `end` with the whole job.

    A stream that closes with no `end` means that the service is stopping: open it again.
    """
    sent = None
    async for job in watch.follow(job_id, math.inf):
        state = {"status": job.status, "progress": job.progress, "cost": job.cost}
        if state != sent:
            yield ServerSentEvent(event="progress", raw_data=to_json(state).decode())
        sent = state
    if job.status not in UNFINISHED:
        yield ServerSentEvent(event="end", raw_data=to_json(queue.describe(job)).decode())


@router.post("/{job_id}/cancel", response_model=AnyJob)
def cancel_job(job_id: str, store: CurrentStore) -> Json:
    """Stop a job; nothing of it is stored. One that has already ended stays as it is."""
    queue.cancel(store, job_id)
    return Json(queue.describe(queue.find(store, job_id)))
