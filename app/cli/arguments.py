"""Arguments that several commands share, and how they become parts of a request."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

Source = Annotated[
    Path,
    typer.Argument(
        metavar="FILE", exists=True, dir_okay=False, allow_dash=True, help="A table; - is a pipe."
    ),
]
Model = Annotated[str, typer.Argument(metavar="MODEL", help="name, name@3 or name@alias.")]
Target = Annotated[str | None, typer.Option("--target", "-t", help="The column to predict.")]
Algorithm = Annotated[
    str | None, typer.Option("--algorithm", "-a", help="See `fitserve list algorithms`.")
]
Fields = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="FIELD=VALUE", help="Any field of the request, as in algorithm.l2=1."
    ),
]
Reading = Annotated[
    list[str] | None,
    typer.Option("--read", metavar="OPTION=VALUE", help="How to read the file: missing=-200."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]

# The service words its remedies as query parameters.
_READ_OPTIONS = "format|separator|decimal|dates|header|skip|encoding|sheet|variables|types|missing"
_FLAG_HINTS = {
    rf"[ `]({_READ_OPTIONS})[=`]": "A file's options go in --read NAME=VALUE.",
    " force=true": "Here, that is --force.",
    "Authorization: Bearer": "Here, the key goes in FITSERVE_API_KEY.",
}


def flag_hints(messages: list[str]) -> list[str]:
    text = " ".join(messages)
    return [hint for pattern, hint in _FLAG_HINTS.items() if re.search(pattern, text)]


def pairs(given: list[str] | None) -> list[tuple[str, str]]:
    parts = [each.partition("=") for each in given or []]
    if not all(name and sign for name, sign, _ in parts):
        raise typer.BadParameter("Write --set and --read as name=value.")
    return [(name, value) for name, _, value in parts]


def request_of(target: str | None, algorithm: str | None, fields: list[str] | None) -> Any:
    """A field's value is JSON if it can be read so, and otherwise text."""
    request: dict[str, Any] = {} if target is None else {"target": target}
    if algorithm:
        request["algorithm"] = {"name": algorithm}
    for path, text in pairs(fields):
        *parents, name = path.split(".")
        place = request
        for parent in parents:
            place = place.setdefault(parent, {})
            if not isinstance(place, dict):
                raise typer.BadParameter(f"{parent!r} is given both a value and fields.")
        place[name] = text
        with suppress(ValueError):
            json.dumps(value := json.loads(text), allow_nan=False)
            place[name] = value
    return request
