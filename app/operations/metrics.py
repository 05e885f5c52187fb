"""The service's figures, in Prometheus's text format."""

import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate

from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector
from sqlalchemy import func, select

from app.operations.counts import BUCKET_SECONDS, Tallies
from app.operations.health import checks
from app.storage.schema import datasets, jobs, models, versions
from app.storage.store import UNFINISHED, Store

_BOUNDS = [*map(str, BUCKET_SECONDS), "+Inf"]
_REQUEST_LABELS = ["method", "route", "status"]
_JOB_STATUSES = (*UNFINISHED, "succeeded", "failed", "cancelled")


@dataclass
class Figures(Collector):
    store: Store
    requests: Tallies

    def collect(self) -> Iterator[Metric]:
        yield from self._traffic()
        working = checks(self.store)
        yield _gauge("ready", "1 while this part works.", "part", working)
        free = shutil.disk_usage(self.store.settings.data_dir).free
        yield GaugeMetricFamily("fitserve_disk_free_bytes", "Room for the data folder.", free)
        if working["database"]:
            yield from self._stored()

    def _traffic(self) -> Iterator[Metric]:
        counted = CounterMetricFamily(
            "fitserve_requests", "Requests that have ended.", labels=_REQUEST_LABELS
        )
        timed = HistogramMetricFamily(
            "fitserve_request_duration_seconds", "How long they took.", labels=_REQUEST_LABELS
        )
        for key, (*buckets, seconds) in sorted(self.requests.items()):
            labels = list(map(str, key))
            counted.add_metric(labels, sum(buckets))
            timed.add_metric(labels, list(zip(_BOUNDS, accumulate(buckets), strict=True)), seconds)
        yield from (counted, timed)

    def _stored(self) -> Iterator[Metric]:
        by_status = select(jobs.c.status, func.count()).group_by(jobs.c.status)
        with self.store.database.read() as connection:
            found = dict(connection.execute(by_status).all())
            sizes = {
                table.name: connection.execute(select(func.count()).select_from(table)).scalar_one()
                for table in (datasets, models, versions)
            }
        yield _gauge("jobs", "Jobs on record.", "status", dict.fromkeys(_JOB_STATUSES, 0) | found)
        yield _gauge("stored", "Datasets, models and versions.", "kind", sizes)


def _gauge(name: str, meaning: str, label: str, values: Mapping[str, int]) -> Metric:
    gauge = GaugeMetricFamily(f"fitserve_{name}", meaning, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge
