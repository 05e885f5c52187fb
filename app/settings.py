"""Every setting. Each is also an environment variable, such as `FITSERVE_DATA_DIR`."""

from pathlib import Path
from typing import Literal

from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict

MEGABYTE = 2**20
DAY = 86_400


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="FITSERVE_", frozen=True)

    host: str = Field("127.0.0.1", description="Address to listen on.")
    port: int = Field(8000, ge=1, le=65535, description="Port to listen on.")
    workers: int = Field(1, ge=1, description="API processes.")
    data_dir: Path = Field(Path("fitserve-data"), description="Folder for everything stored.")
    database_url: str = Field(
        "", repr=False, description="`postgresql+psycopg://…`, in place of SQLite."
    )
    storage_url: str = Field(
        "", description="`file://…` or `s3://…` for datasets and large models."
    )
    storage_cache_bytes: int = Field(
        10_240 * MEGABYTE, ge=0, description="Local copies of S3 objects that each host keeps."
    )
    dask_scheduler: str = Field("", description="Address of a Dask scheduler to train on.")
    allowed_hosts: str = Field(
        "", description="Comma-separated `Host` names. An outside name makes keys required."
    )
    cors_origins: str = Field(
        "", description="Comma-separated origins whose pages may call the service."
    )
    log_level: Literal["debug", "info", "warning", "error"] = Field(
        "info", description="`debug` also logs each prediction, update and probe."
    )
    job_workers: int = Field(2, ge=0, description="Jobs that may run at once; 0 only serves.")
    job_seconds: float = Field(3600, gt=0, description="Time limit of a job.")
    job_memory_bytes: int = Field(
        0, ge=0, description="Memory limit of a job; 0 is 80% of the machine's or container's."
    )
    job_cache_bytes: int = Field(
        1024 * MEGABYTE, ge=1, description="Rows that a job holds; the rest are read in blocks."
    )
    max_queued_jobs: int = Field(1000, ge=1, description="Waiting jobs past which 429 is given.")
    finished_jobs_kept: int = Field(10_000, ge=1, description="Older finished jobs are dropped.")
    max_upload_bytes: int = Field(16_384 * MEGABYTE, ge=1, description="Largest dataset upload.")
    max_request_bytes: int = Field(256 * MEGABYTE, ge=1, description="Largest other body.")
    max_requests_per_second: int = Field(
        50_000, ge=1, description="Requests of one key to one API process, past which 429 is given."
    )
    model_cache_bytes: int = Field(
        1024 * MEGABYTE, ge=0, description="Models that each API process holds in memory."
    )
    max_waiting_updates: int = Field(
        2000, ge=1, description="Updates waiting in one API process, past which 429 is given."
    )
    pending_seconds: float = Field(DAY, gt=0, description="How long served rows wait for labels.")
    max_pending_rows: int = Field(
        1_000_000, ge=1, description="A row stops waiting for its label after this many more."
    )
    idempotency_seconds: float = Field(
        DAY, gt=0, description="How long an `Idempotency-Key` is remembered."
    )
    idempotency_keys: int = Field(100_000, ge=1, description="How many keys are remembered.")
