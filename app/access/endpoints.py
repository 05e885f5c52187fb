from datetime import datetime
from typing import Annotated, Any, Literal, Self

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ConfigDict, Field, model_validator
from sqlalchemy import select

from app.access import keys
from app.access.tables import api_keys
from app.models.references import ModelName
from app.web.idempotency import KeyHeader, once, request_key
from app.web.responses import Json, Page, Paging
from app.web.state import CurrentStore

router = APIRouter(prefix="/v1/keys", tags=["Keys"])

_MOST_MODELS = 1000
_EXAMPLE: dict[str, Any] = {"name": "shop", "scopes": ["predict"], "models": ["house-price"]}


class Grant(BaseModel):
    name: str = Field(description="Who holds it. A key that replaces another takes its name.")
    scopes: list[Literal["predict", "learn", "train", "admin"]] = Field(min_length=1)
    models: list[ModelName] | None = Field(
        None, min_length=1, max_length=_MOST_MODELS, description="By default, every model."
    )


class KeyRequest(Grant):
    model_config = ConfigDict(extra="forbid", json_schema_extra={"examples": [_EXAMPLE]})

    name: Annotated[ModelName, Field(description=Grant.model_fields["name"].description)]

    @model_validator(mode="after")
    def _admins_have_all(self) -> Self:
        if self.models and "admin" in self.scopes:
            raise ValueError('An admin can make any key, so "models" cannot limit it. Drop one')
        return self


class Key(Grant):
    id: str
    created_at: datetime


class NewKey(Key):
    key: str | None = Field(description="Shown only this once: a repeated request gets null.")


@router.post("", status_code=201, response_model=NewKey)
def create_key(
    body: KeyRequest, request: Request, store: CurrentStore, repeat: KeyHeader = None
) -> Json:
    """Make a key. The service keeps only its hash."""
    shown: dict[str, Any] = {}

    def add() -> dict[str, Any]:
        shown.update(keys.add(connection, body.name, body.scopes, body.models))
        return shown | {"key": None}

    fingerprint = request_key(request, repeat, body.model_dump_json().encode())
    with store.database.write() as connection:
        kept = once(connection, store.settings, fingerprint, add)
    return Json(kept | shown, 201, {"Cache-Control": "no-store"})


@router.get("", response_model=Page[Key])
def list_keys(store: CurrentStore, paging: Paging) -> Json:
    """Newest first, without the keys themselves."""
    with store.database.read() as connection:
        return paging.newest_first(connection, select(api_keys), api_keys.c.position, keys.describe)


@router.delete("/{key_id}", status_code=204)
def revoke_key(key_id: str, store: CurrentStore) -> Response:
    """From now on every worker refuses it, and its streams of events end."""
    keys.revoke(store, key_id)
    return Response(status_code=204)
