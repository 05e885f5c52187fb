"""Whether the parts that the API depends on are working."""

from app.storage.store import Store

BEAT_SECONDS = 1


def checks(store: Store) -> dict[str, bool]:
    return {"database": store.database.works(), "job_runner": store.database.runner_beats()}
