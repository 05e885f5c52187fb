"""A body of rows: `{"rows": [...]}`, or else a table file in any format."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import orjson
from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from starlette.datastructures import FormData, UploadFile

from app.errors import InvalidInput, did_you_mean
from app.tables.options import ReadOptions
from app.web.limits import check_json_size

# Work on a larger body would hold up the event loop.
MOST_INLINE_BYTES = 16_384


@dataclass(slots=True)
class RowsBody:
    content: bytes
    query: dict[str, str]
    rows: Sequence[Any] | None  # None for a file
    fields: dict[str, Any]  # what stood beside "rows"

    @property
    def quick(self) -> bool:
        return self.rows is not None and len(self.content) <= MOST_INLINE_BYTES

    def read_options(self) -> ReadOptions:
        given = {key: value for key, value in self.query.items() if key in ReadOptions.model_fields}
        return ReadOptions.model_validate(given)


async def receive_rows(
    request: Request, fields: Collection[str] = (), options: Collection[str] = ()
) -> RowsBody:
    """`fields` are the keys allowed beside "rows", and `options` those beside a file's own."""
    content = await request.body()
    if content.startswith(b"--") and "multipart/" in request.headers.get("content-type", ""):
        async with request.form() as form:
            content = await only_file(form).read()
        await run_in_threadpool(check_json_size, content)
    query = _query(request, fields, options) if request.scope["query_string"] else {}
    if len(content) <= MOST_INLINE_BYTES:
        return _parse(content, query, fields)
    return await run_in_threadpool(_parse, content, query, fields)


def _query(request: Request, fields: Collection[str], options: Collection[str]) -> dict[str, str]:
    query, known = dict(request.query_params), [*options, *ReadOptions.model_fields]
    for key in query:
        if key not in known:
            hint = (
                'Put it in the body, beside "rows".' if key in fields else did_you_mean(key, known)
            )
            raise InvalidInput(f'There is no query option "{key[:60]}". {hint}')
    return query


def _parse(content: bytes, query: dict[str, str], fields: Collection[str]) -> RowsBody:
    try:
        document = orjson.loads(content)
    except orjson.JSONDecodeError:
        document = None
    if not isinstance(document, dict) or not isinstance(document.get("rows"), list):
        return RowsBody(content, query, None, {})
    rows = document.pop("rows")
    for key in document:
        if key not in fields:
            hint = did_you_mean(key, ["rows", *fields])
            raise InvalidInput(f'There is no field "{key[:60]}" in this request. {hint}')
    return RowsBody(content, query, rows, document)


def only_file(form: FormData) -> UploadFile:
    parts = [value for _, value in form.multi_items()]
    if len(parts) != 1 or not isinstance(parts[0], UploadFile):
        raise InvalidInput(
            "Send a form with one file and nothing else, as in `curl -F file=@houses.csv`. "
            "Options go in the query."
        )
    return parts[0]
