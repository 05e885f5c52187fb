"""Migrates the database, then runs the API and the job runner, or that alone, until stopped."""

import logging
import os
import signal
import sys
import threading
from contextlib import suppress

import uvicorn
from pydantic import ValidationError

from app.access.keys import show_first_key
from app.errors import FitserveError, describe_faults
from app.jobs.runner import running_jobs
from app.operations.counts import forget_counts
from app.operations.logs import configure_logs, log
from app.settings import Settings
from app.storage.migrate import migrate
from app.storage.store import Store
from app.storage.sweep import refuse_lost_database

_DRAIN_SECONDS = 10


def run_service() -> None:
    store = _open_store()
    settings = store.settings
    forget_counts(settings)
    show_first_key(store)
    with running_jobs(store):
        uvicorn.run(
            "app.main:create_app",
            factory=True,
            host=settings.host,
            port=settings.port,
            workers=settings.workers,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            http="app.web.protocol:HttpProtocol",
            ws="none",
        )


def run_worker() -> None:
    store = _open_store()
    if not store.settings.job_workers:
        sys.exit("FITSERVE_JOB_WORKERS is 0, so this worker would run nothing. Raise it.")
    with running_jobs(store), suppress(KeyboardInterrupt):
        log(logging.INFO, "Waiting for jobs", job_workers=store.settings.job_workers)
        threading.Event().wait()


def _open_store() -> Store:
    os.umask(0o077)
    # uvicorn raises the signal again once it has drained; the runner must still get to stop.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        settings = Settings()
        configure_logs(settings.log_level)
        store = Store(settings)
        with store.database.read() as connection:
            refuse_lost_database(store, connection)
        migrate(store.database)
        log(logging.DEBUG, "Opened the store", blobs=store.blobs.address.url)
    except ValidationError as error:
        sys.exit(f"A setting is wrong. {describe_faults(error.errors())}")
    except (FitserveError, OSError) as error:
        sys.exit(f"Cannot open the stored data. {error}")
    return store
