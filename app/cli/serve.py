"""Migrates the database, then runs the API and the job runner until told to stop."""

import os
import signal
import sys

import uvicorn
from pydantic import ValidationError

from app.errors import FitserveError, describe_faults
from app.jobs.runner import running_jobs
from app.operations.counts import forget_counts
from app.operations.logs import configure_logs
from app.settings import Settings
from app.storage.migrate import migrate
from app.storage.store import Store

_DRAIN_SECONDS = 10


def run_service() -> None:
    os.umask(0o077)
    try:
        settings = Settings()
        store = Store(settings)
        migrate(store.database)
        forget_counts(settings)
    except ValidationError as error:
        sys.exit(f"A setting is wrong. {describe_faults(error.errors())}")
    except (FitserveError, OSError) as error:
        sys.exit(f"Cannot open the data folder. {error}")
    configure_logs(settings.log_level)
    # uvicorn raises the signal again once it has drained; the runner must still get to stop.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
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
            ws="none",
        )
