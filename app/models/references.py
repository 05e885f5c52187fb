"""What `name`, `name@3`, `name@latest` and `name@alias` stand for."""

import re
from typing import Annotated, NamedTuple

from fastapi import Path
from pydantic import AfterValidator, Field

from app.errors import NotFound, did_you_mean
from app.storage.database import Reader
from app.web.caller import caller

LATEST = "latest"
PRODUCTION = "production"
_NUMBER = re.compile("[0-9]{1,18}")  # within 64 bits


def _plain(name: str) -> str:
    if not name[:1].isalnum() or not all(each.isalnum() or each in "._-" for each in name):
        raise ValueError(
            'A name starts with a letter or digit, and has only those, ".", "_" and "-"'
        )
    return name


ModelName = Annotated[str, Field(max_length=100), AfterValidator(_plain)]
Reference = Annotated[
    str,
    Path(
        description="`name@3`, `name@latest`, `name@alias`, or a bare name: "
        "`production` once that alias is set, and `latest` until then.",
        examples=["house-price"],
    ),
]


class Version(NamedTuple):
    id: str
    model: str
    number: int
    algorithm: str
    online: bool
    live: bool
    sequence: int


_VERSIONS = f"SELECT {', '.join(Version._fields)} FROM versions"
_SELECT = f"{_VERSIONS} WHERE model = ?1 AND number ="
_ALIASED = "(SELECT number FROM aliases WHERE model = ?1 AND alias = ?2)"
_NEWEST = "(SELECT max(number) FROM versions WHERE model = ?1)"
_BY_NUMBER = f"{_SELECT} ?2"
_BY_ALIAS = f"{_SELECT} {_ALIASED}"
_BY_ALIAS_OR_NEWEST = f"{_SELECT} coalesce({_ALIASED}, {_NEWEST})"


def resolve(connection: Reader, reference: str) -> Version:
    """One keyed read, made on every prediction. Within a transaction, pass `bare(connection)`."""
    caller.get().require_model(reference)
    name, at, tag = reference.partition("@")
    if not at or tag == LATEST:
        # No alias may be called "latest", so that tag always finds the newest.
        query, tag = _BY_ALIAS_OR_NEWEST, tag or PRODUCTION
    else:
        query = _BY_NUMBER if _NUMBER.fullmatch(tag) else _BY_ALIAS
    if found := connection.execute(query, (name, tag)).fetchall():
        return Version(*found[0])
    raise _not_found(connection, name, tag)


def by_id(connection: Reader, version_id: str) -> Version:
    if found := connection.execute(f"{_VERSIONS} WHERE id = ?", (version_id,)).fetchall():
        return Version(*found[0])
    raise NotFound("That model version has been deleted. Choose another.")


def exists(connection: Reader, version: Version) -> bool:
    return bool(connection.execute("SELECT 1 FROM versions WHERE id = ?", (version.id,)).fetchall())


def _not_found(connection: Reader, name: str, tag: str) -> NotFound:
    every = connection.execute("SELECT name FROM models ORDER BY position")
    names = [found for (found,) in every if caller.get().sees_model(found)]
    if name not in names:
        return NotFound(f'No model "{name[:100]}". {did_you_mean(name, names)}')
    tags = connection.execute(
        "SELECT alias FROM aliases WHERE model = ?1 "
        "UNION ALL SELECT CAST(number AS TEXT) FROM versions WHERE model = ?1",
        (name,),
    )
    hint = did_you_mean(tag, [LATEST, *(found for (found,) in tags)])
    return NotFound(f'Model "{name}" has no version or alias "{tag[:100]}". {hint}')
