"""How an endpoint reaches the store."""

from typing import Annotated

from fastapi import Depends, Request

from app.storage.store import Store


async def _store(request: Request) -> Store:
    store: Store = request.app.state.store
    return store


CurrentStore = Annotated[Store, Depends(_store)]
