"""What can go wrong. Each `detail` names the cause and the remedy.

FitserveError (500)
├── InvalidInput (422)
├── NotFound (404)
├── Conflict (409)
├── TooLarge (413)
├── Overloaded (429)
└── Damaged (500)
"""

from collections.abc import Iterable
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


class Damaged(FitserveError):
    code = "damaged"


def problem(status: int, code: str, detail: str) -> dict[str, Any]:
    """An RFC 9457 problem document."""
    title = HTTPStatus(status).phrase
    return {"type": "about:blank", "title": title, "status": status, "detail": detail, "code": code}


def quoted(values: Iterable[object], most: int = 8) -> str:
    """List values for a message, short however many and however long they are."""
    shown = [f'"{str(value)[:60]}"' for value in islice(values, most + 1)]
    return ", ".join(shown[:most]) + (", …" if len(shown) > most else "")


def did_you_mean(wrong: str, known: Iterable[str]) -> str:
    """A closing sentence that offers the nearest known name, or else lists some."""
    by_folded = {name.casefold(): name for name in known}
    if near := get_close_matches(wrong.casefold(), by_folded, n=1):
        return f'Did you mean "{by_folded[near[0]]}"?'
    return f"Choose from {quoted(by_folded.values())}." if by_folded else "There are none yet."
