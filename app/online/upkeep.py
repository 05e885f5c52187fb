"""What keeps the feed's disk and memory flat. Every API process does it, and any one suffices."""

from contextlib import suppress

from app.errors import NotFound, Unavailable
from app.models.references import Version, resolve
from app.online import pending
from app.online.feed import Feed, Update
from app.online.groups import commit_apart, is_refusal
from app.online.journal import Replicas
from app.online.versions import refresh_document
from app.storage.database import bare
from app.storage.store import Store
from app.tables.table import Label

_EXPIRED_AT_ONCE = 2000


def keep_up(store: Store, replicas: Replicas, feed: Feed) -> None:
    replicas.trim()
    for replica in replicas.all():
        replica.fold_if_due(store)
    feed.receipts.trim()
    while feed.moved:
        _, version = feed.moved.popitem()
        try:
            _describe_again(store, replicas, version)
        except Unavailable:
            feed.moved.setdefault(version.id, version)
            raise
    while due := pending.due(store, _EXPIRED_AT_ONCE):
        for reference, defaults in due.items():
            _expire(store, feed, reference, defaults)
        if sum(map(len, due.values())) < _EXPIRED_AT_ONCE:
            break


def _describe_again(store: Store, replicas: Replicas, version: Version) -> None:
    with suppress(NotFound):
        replicas.current(version)  # so that nothing is loaded under the lock
        with store.database.write() as connection:
            newest = resolve(bare(connection), f"{version.model}@{version.number}")
            refresh_document(connection, replicas.current(newest))


def _expire(store: Store, feed: Feed, reference: str, defaults: dict[str, Label | None]) -> None:
    """Teach the default labels. A row with none, or one that the model refuses, is dropped."""
    labelled = [(row_id, label) for row_id, label in defaults.items() if label is not None]
    updates = [Update(None, labels=[label], overdue=True) for label in labelled]
    results = commit_apart(feed.commit, reference, updates) if updates else []
    dropped = {row_id for row_id, label in defaults.items() if label is None}
    for (row_id, _), result in zip(labelled, results, strict=True):
        if is_refusal(result):
            dropped.add(row_id)
        elif isinstance(result, Exception):
            raise result
    if dropped:
        with store.database.write() as connection:
            pending.remove(bare(connection), reference.partition("@")[0], dropped)
