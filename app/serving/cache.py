"""Trained versions held in memory, up to a size. They never change, so none goes stale."""

import asyncio
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

from fastapi import Request
from fastapi.concurrency import run_in_threadpool

from app.errors import Unavailable
from app.ml.model import FittedModel, load_model
from app.ml.stored import LEAST_MAPPED_BYTES, Bytes
from app.models.readers import refuse_reader
from app.models.references import Version, exists, resolve
from app.models.service import read_content
from app.serving.passes import SharedPasses
from app.storage.store import Store
from app.web.turns import OncePerTurn

Model = TypeVar("Model")
_Opener = Callable[[Version, Bytes], Any]

# Names and labels take more room as Python objects than as stored bytes.
_BYTES_PER_MODEL = 50_000
_LOOK_SECONDS = 1


class ModelCache:
    """Used from the event loop only."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._held: OrderedDict[str, tuple[Any, int]] = OrderedDict()
        self._loading: dict[str, asyncio.Task[Any]] = {}
        self._resolved = OncePerTurn[str, Version](lambda name: resolve(store.database.raw(), name))
        self.passes = SharedPasses(FittedModel[Any].answer_together)

    def resolve(self, reference: str) -> Version:
        return self._resolved[reference]

    def get(self, version: Version) -> Awaitable[FittedModel[Any]]:
        refuse_reader(version)
        return self.opened(version, _rehearsed)

    async def opened(
        self, version: Version, open_model: Callable[[Version, Bytes], Model]
    ) -> Model:
        """`open_model` runs off the event loop, once, and should compile the model's kernels."""
        if held := self._held.get(version.id):
            self._held.move_to_end(version.id)
            return cast(Model, held[0])
        if version.id not in self._loading:
            self._loading[version.id] = asyncio.create_task(self._admit(version, open_model))
        return cast(Model, await asyncio.shield(self._loading[version.id]))

    async def _admit(self, version: Version, open_model: _Opener) -> Any:
        try:
            model, size = self._held[version.id] = await run_in_threadpool(
                self._load, version, open_model
            )
        finally:
            del self._loading[version.id]
        if size >= LEAST_MAPPED_BYTES:
            self._drop_once_deleted(version)
        excess = sum(each for _, each in self._held.values())
        excess -= self._store.settings.model_cache_bytes
        while excess > 0 and len(self._held) > 1:
            excess -= self._held.popitem(last=False)[1][1]
        return model

    def _drop_once_deleted(self, version: Version) -> None:
        """A mapped file keeps its disk for as long as its model is held."""
        if version.id in self._held:
            asyncio.get_running_loop().call_later(_LOOK_SECONDS, self._drop_once_deleted, version)
            with suppress(Unavailable):
                if not exists(self._store.database.raw(), version):
                    del self._held[version.id]

    def _load(self, version: Version, open_model: _Opener) -> tuple[Any, int]:
        content = read_content(self._store, version)
        return open_model(version, content), len(content) + _BYTES_PER_MODEL


def _rehearsed(version: Version, content: Bytes) -> FittedModel[Any]:
    model = load_model(version.algorithm, content)
    model.rehearse()
    return model


def model_cache(request: Request) -> ModelCache:
    cache: ModelCache = request.app.state.model_cache
    return cache
