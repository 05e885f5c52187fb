"""What the rest of the service needs of versions that learn online. `app.online` provides it."""

from typing import Any, Protocol

from fastapi import Request

from app.ml.recommend.catalogue import Recommends
from app.models.references import Version
from app.web.idempotency import RequestKey
from app.web.rows import RowsBody


class LiveModels(Protocol):
    async def predict(self, version: Version, body: RowsBody, explain: bool) -> dict[str, Any]:
        """The answer's fields but for `model` and `version`, as of `version.sequence` or later."""

    async def describe(self, version: Version) -> dict[str, Any]:
        """The fields that learning changes: `summary`, `metrics`, `examples_seen` and so on."""

    async def history(self, version: Version) -> dict[str, Any]: ...

    async def recommender(self, version: Version) -> Recommends | None:
        """None unless it is one. Any thread may read the result."""

    async def remember(
        self, version: Version, body: RowsBody, answer: dict[str, Any], key: RequestKey | None
    ) -> dict[str, Any]:
        """Store rows sent with `ids` until their labels arrive. Return the key's first answer."""


def live_models(request: Request) -> LiveModels:
    live: LiveModels = request.app.state.live_models
    return live
