"""Serves the console's files under a policy that lets no other code run in its page."""

from pathlib import Path

from fastapi import APIRouter, Response
from starlette.exceptions import HTTPException

from app.console import reference
from app.console.sample import sample_csv

router = APIRouter(include_in_schema=False)
router.include_router(reference.router)

_FILES = {path.name: path for path in (Path(__file__).parent / "static").iterdir()}
_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_POLICY = [
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "connect-src 'self'",
    # Plots are fetched like any other answer, and shown from memory.
    "img-src 'self' blob:",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # With no policy allowed, the browser refuses innerHTML and its like.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
]
_HEADERS = {"Content-Security-Policy": "; ".join(_POLICY), "Cache-Control": "no-cache"}


@router.get("/")
def console_page() -> Response:
    return console_file("index.html")


@router.get("/console/sample.csv")
def console_sample() -> Response:
    return Response(sample_csv(), media_type="text/csv")


@router.get("/console/{name}")
def console_file(name: str) -> Response:
    path = _FILES.get(name)
    if path is None or path.suffix not in _MEDIA_TYPES:
        raise HTTPException(404)
    return Response(path.read_bytes(), headers=_HEADERS, media_type=_MEDIA_TYPES[path.suffix])
