"""What can go wrong. Each `detail` names the cause and the remedy.

FitserveError (500)
├── InvalidInput (422)
├── Unauthorized (401)
├── Forbidden (403)
├── NotFound (404)
├── Conflict (409)
├── TooLarge (413)
├── Overloaded (429)
├── Unavailable (503)
├── DiskFull (507)
└── Damaged (500)
"""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from http import HTTPStatus
from itertools import islice
from typing import Any


class FitserveError(Exception):
    status = 500
    code = "internal_error"

    def __init__(self, detail: str) -> None:
        super().__init__(detail)
        self.detail = detail

    def problem(self) -> dict[str, Any]:
        return problem(self.status, self.code, self.detail)


class InvalidInput(FitserveError):
    status = 422
    code = "invalid_input"


class Unauthorized(FitserveError):
    status = 401
    code = "unauthorized"


class Forbidden(FitserveError):
    status = 403
    code = "forbidden"


class NotFound(FitserveError):
    status = 404
    code = "not_found"


class Conflict(FitserveError):
    status = 409
    code = "conflict"


class TooLarge(FitserveError):
    status = 413
    code = "too_large"


class Overloaded(FitserveError):
    status = 429
    code = "overloaded"


class Unavailable(FitserveError):
    status = 503
    code = "unavailable"


class DiskFull(FitserveError):
    status = 507
    code = "disk_full"


class Damaged(FitserveError):
    code = "damaged"


def problem(status: int, code: str, detail: str) -> dict[str, Any]:
    """An RFC 9457 problem document."""
    title = HTTPStatus(status).phrase
    # A user's text may hold half a surrogate pair, which JSON cannot carry back.
    detail = detail.encode(errors="replace").decode()
    return {"type": "about:blank", "title": title, "status": status, "detail": detail, "code": code}


def quoted(values: Iterable[object], most: int = 8) -> str:
    """List values for a message, short however many and however long they are."""
    shown = [f'"{str(value)[:60]}"' for value in islice(values, most + 1)]
    return ", ".join(shown[:most]) + (", …" if len(shown) > most else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def did_you_mean(wrong: str, known: Iterable[str]) -> str:
    """A closing sentence that offers the nearest known name, or else lists some."""
    by_folded = {name.casefold(): name for name in known}
    if near := get_close_matches(wrong.casefold(), by_folded, n=1):
        return f'Did you mean "{by_folded[near[0]]}"?'
    return f"Choose from {quoted(by_folded.values())}." if by_folded else "There are none yet."


def describe_faults(faults: Iterable[Mapping[str, Any]]) -> str:
    """pydantic's findings as sentences that name each field."""
    return " ".join(dict.fromkeys(map(_describe_fault, islice(faults, 5))))


def _describe_fault(fault: Mapping[str, Any]) -> str:
    path = [str(part)[:60] for part in fault["loc"]]
    where = ".".join(path[1:] if path and path[0] in ("body", "query", "path", "header") else path)
    context = fault.get("ctx", {})
    match fault["type"]:
        case "json_invalid":
            return f"The body is not valid JSON: {context['error']} near character {where or 0}."
        case "missing":
            return f'"{where}" is required.' if where else "Send a JSON object as the body."
        case "extra_forbidden":
            return f'There is no option "{where}". See /docs for the options.'
        case "union_tag_not_found":
            return f'"{where}" needs a {context["discriminator"]}. See /docs for the choices.'
        case "union_tag_invalid":
            known = [tag.strip(" '") for tag in context["expected_tags"].split(",")]
            tag = context["tag"][:60]
            return f'There is no {where} "{tag}". {did_you_mean(tag, known)}'
    message = str(fault["msg"]).removeprefix("Value error, ")
    sentence = message if message.endswith((".", "?")) else f"{message}."
    return f'"{where}": {sentence}' if where else sentence
