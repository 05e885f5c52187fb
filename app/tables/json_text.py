"""JSON text to Python's values, in which no number is infinite and no integer passes 64 bits."""

import re
from typing import Any

import orjson

from app.errors import InvalidInput, TooLarge
from app.tables.limits import MOST_NESTING

# Python writes these, though JSON lacks them. The first branch steps over strings.
_NOT_FINITE = re.compile(rb'("(?:[^"\\]++|\\.)*+"?)|NaN|-?Infinity')


def load_json(text: bytes, lines_before: int = 0) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        if (strict := _NOT_FINITE.sub(lambda token: token[1] or b"null", text)) != text:
            return load_json(strict, lines_before)
        if "depth" in error.msg:
            raise TooLarge(f"The JSON nests more than {MOST_NESTING} deep. Flatten it.") from None
        if b"\n" not in text and text[: error.pos + 1].endswith(b"}{"):
            raise InvalidInput(
                "The JSON objects have no line breaks between them. "
                "`curl -d @file` strips them: use `--data-binary @file`."
            ) from None
        where = f"Line {lines_before + error.lineno}, character {error.colno}"
        raise InvalidInput(f"{where} is not valid JSON: {error.msg}. Correct it.") from None
