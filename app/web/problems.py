"""Every failure as an RFC 9457 problem document."""

import errno
import logging
import re
import sqlite3
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from app.errors import DiskFull, FitserveError, InvalidInput, TooLarge, describe_faults, problem
from app.web.responses import Json

MEDIA_TYPE = "application/problem+json"
_HINTS = {
    404: "There is no such path. See /docs for the API.",
    405: "This path does not take that method. See /docs for the API.",
}
_HEADERS = {
    401: {"WWW-Authenticate": 'Bearer realm="fitserve"'},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "1"},
}
_DISK_FULL = {
    "errno": (errno.ENOSPC, errno.EDQUOT, errno.EFBIG),
    # SQLite reports a quota or a size limit as a failed write.
    "sqlite_errorcode": (
        sqlite3.SQLITE_FULL,
        sqlite3.SQLITE_IOERR_WRITE,
        sqlite3.SQLITE_IOERR_SHMSIZE,
    ),
    "sqlstate": ("53100",),  # PostgreSQL's
}
# Python, orjson and pydantic read deeper JSON than they can write or walk, and have no type for it.
_TOO_DEEP = re.compile("Recursion limit reached|depth exceeded")
# Outside protocols have error bodies of their own, on their own paths.
REWORDINGS: dict[re.Pattern[str], Callable[[dict[str, Any]], Response]] = {}
logger = logging.getLogger("fitserve")


class Problem(BaseModel):
    type: str
    title: str
    status: int
    detail: str = Field(description="The cause and the remedy.")
    code: str = Field(description="A stable name for the kind of problem.")


def problem_of(error: BaseException) -> dict[str, Any]:
    if isinstance(error, FitserveError):
        return error.problem()
    if isinstance(error, RequestValidationError | ValidationError):
        faults: Iterable[Mapping[str, Any]] = error.errors()
        return InvalidInput(describe_faults(faults)).problem()
    # FastAPI wraps whatever fails while it reads a body.
    if _disk_is_full(error) or _disk_is_full(error.__cause__):
        return DiskFull("The disk is full. Free some space and try again.").problem()
    if isinstance(error, TypeError | ValueError | RuntimeError) and _TOO_DEEP.search(str(error)):
        return TooLarge("The JSON nests too deep. Flatten it.").problem()
    if isinstance(error, HTTPException):
        if isinstance(error.__cause__, FitserveError):
            return error.__cause__.problem()
        code = "not_found" if error.status_code == 404 else "bad_request"
        return problem(error.status_code, code, _HINTS.get(error.status_code, error.detail))
    if isinstance(error, ClientDisconnect):
        return problem(400, "bad_request", "The connection closed before the body was complete.")
    if isinstance(getattr(error, "orig", error), UnicodeEncodeError):
        return InvalidInput(
            "The request has text that is not valid Unicode. Mend its escapes."
        ).problem()
    if isinstance(error, MemoryError):
        return problem(413, "too_large", "Memory ran out. Use fewer rows or features.")
    logger.error("Unexpected error", exc_info=error)
    return FitserveError("fitserve failed unexpectedly. Its log has the details.").problem()


def _disk_is_full(error: BaseException | None) -> bool:
    cause = getattr(error, "orig", error)
    return any(getattr(cause, field, None) in codes for field, codes in _DISK_FULL.items())


async def problem_response(request: Request, error: Exception) -> Response:
    document = problem_of(error)
    response: Response = Json(document, document["status"], media_type=MEDIA_TYPE)
    for paths, reword in REWORDINGS.items():
        if paths.fullmatch(request.scope["path"]):
            response = reword(document)
    own = error.headers if isinstance(error, HTTPException) else None
    response.headers.update(_HEADERS.get(document["status"]) or own or {})
    return response
