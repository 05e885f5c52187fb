"""Online learning as one API process runs it."""

import asyncio
import logging
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

from fastapi.concurrency import run_in_threadpool

from app.errors import InvalidInput, Unavailable
from app.ml.online.model import LiveModel
from app.ml.online.settings import LiveSettings
from app.ml.online.state import Draft
from app.ml.recommend.catalogue import Recommends
from app.models.references import Version, resolve
from app.online import answers, pending
from app.online.feed import Feed, Update
from app.online.groups import Door, Groups
from app.online.journal import Replica, Replicas
from app.online.receipts import Answer
from app.online.upkeep import keep_up
from app.serving.passes import SharedPasses
from app.storage.store import Store
from app.web.idempotency import RequestKey
from app.web.rows import RowsBody

Result = TypeVar("Result")

_UPKEEP_SECONDS = 0.5
_TRAINED_SETTINGS = LiveSettings()
logger = logging.getLogger("fitserve")


class Online:
    """Provides `LiveModels`. Used from the event loop."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.replicas = Replicas(store)
        self._feed = Feed(store, self.replicas)
        self._door = Door(store.settings.max_waiting_updates)
        self._learning = Groups(self._feed.commit)
        self._labelling = Groups(self._feed.commit)
        self._passes = SharedPasses(answers.answer_together)
        self._keeping = Groups(partial(pending.keep, store))

    @contextmanager
    def running(self) -> Iterator[None]:
        upkeep = asyncio.create_task(self._keep_up())
        try:
            yield
        finally:
            upkeep.cancel()

    async def _keep_up(self) -> None:
        while True:
            await asyncio.sleep(_UPKEEP_SECONDS)
            try:
                with suppress(Unavailable):  # the store has logged it
                    await run_in_threadpool(keep_up, self.store, self.replicas, self._feed)
            except Exception:
                logger.exception("Upkeep of live models failed, and will be tried again")

    def resolve(self, reference: str) -> Version:
        return resolve(self.store.database.raw(), reference)

    async def learn(self, reference: str, body: RowsBody, key: RequestKey | None) -> Answer:
        with self._door.admit(len(body.content)):
            if body.quick:
                answer: Answer = await self._learning.submit(reference, Update(key, body.rows))
                return answer
            return await run_in_threadpool(self._learn_alone, reference, body, key)

    def _learn_alone(self, reference: str, body: RowsBody, key: RequestKey | None) -> Answer:
        update = Update(key, body.rows, answers.file_of(body) if body.rows is None else None)
        return self._feed.commit(reference, [update])[0]

    async def feedback(self, reference: str, update: Update, body_bytes: int) -> Answer:
        with self._door.admit(body_bytes):
            answer: Answer = await self._labelling.submit(reference, update)
            return answer

    async def predict(self, version: Version, body: RowsBody, explain: bool) -> dict[str, Any]:
        replica = await self.replica(version)
        if body.quick and not explain and replica.model.learner.predicts_quickly:
            match body.rows:
                case [dict(row)]:
                    if shared := await self._passes.join((replica, frozenset(row)), row):
                        return shared
            return answers.answer(replica, body, explain)
        return await run_in_threadpool(answers.answer, replica, body, explain)

    async def remember(
        self, version: Version, body: RowsBody, answer: Answer, key: RequestKey | None
    ) -> Answer:
        fields = {name: body.fields.get(name) for name in pending.Keeping.model_fields}
        keeping, rows = pending.Keeping.model_validate(fields), body.rows or []
        return await self.keep(version, keeping, rows, answer, range(len(rows)), key, answer)

    async def keep(
        self,
        version: Version,
        keeping: pending.Keeping,
        rows: Sequence[Any],
        predicted: Answer,
        shown: Container[int],
        key: RequestKey | None,
        answer: Answer,
    ) -> Answer:
        """Store rows that have ids in one commit with the key. Return the key's first answer."""
        if keeping.ids is None and key is None:
            return answer
        own = (await self.replica(version)).model.settings if version.online else _TRAINED_SETTINGS
        kept = pending.rows_to_keep(keeping, rows, predicted, shown, own)
        seconds = (
            keeping.pending_seconds or own.pending_seconds or self.store.settings.pending_seconds
        )
        deposit = pending.Deposit(kept, seconds, version, key, answer)
        with self._door.admit(0):
            first: Answer = await self._keeping.submit(version.model, deposit)
            return first

    async def describe(self, version: Version) -> dict[str, Any]:
        return await self._read(
            version, lambda model, draft: model.outline(draft) | {"summary": model.summary(draft)}
        )

    async def history(self, version: Version) -> dict[str, Any]:
        return await self._read(version, LiveModel.history)

    async def recommender(self, version: Version) -> Recommends | None:
        return await self._read(version, lambda model, draft: model.learner.recommender(draft))

    async def status(self, version: Version) -> dict[str, Any]:
        if not version.online:
            raise InvalidInput(
                f'"{version.model}@{version.number}" was trained on a dataset and has learned '
                "nothing online. Send it rows through `learn` first."
            )
        database = self.store.database
        waiting = await run_in_threadpool(lambda: pending.count(database.raw(), version.model))
        named = {"model": version.model, "version": version.number, "live": bool(version.live)}
        return named | {"pending": waiting} | await self._read(version, LiveModel.status)

    async def replica(self, version: Version) -> Replica:
        ready = self.replicas.ready(version)
        return ready or await run_in_threadpool(self.replicas.current, version)

    async def _read(self, version: Version, reader: Callable[[LiveModel, Draft], Result]) -> Result:
        replica = await self.replica(version)
        return await run_in_threadpool(replica.state.read, partial(reader, replica.model))
