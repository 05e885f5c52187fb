"""Swagger UI, under a policy that lets only its own script run, since it is given keys."""

import re
from base64 import b64encode
from hashlib import sha256

from fastapi import APIRouter, Response
from fastapi.openapi.docs import get_swagger_ui_html

router = APIRouter(include_in_schema=False)

_FILES = "/static-offline-docs"
_POLICY = [
    "default-src 'none'",
    "style-src 'self' 'unsafe-inline'",
    "connect-src 'self'",
    "img-src 'self' data: blob:",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
]


@router.get("/docs")
def api_reference() -> Response:
    page = get_swagger_ui_html(
        openapi_url="/openapi.json",
        title="fitserve - Swagger UI",
        swagger_js_url=f"{_FILES}/swagger-ui-bundle.js",
        swagger_css_url=f"{_FILES}/swagger-ui.css",
        swagger_favicon_url="/console/icon.svg",
        swagger_ui_parameters={"validatorUrl": None, "defaultModelsExpandDepth": 0},
    )
    (script,) = re.findall(rb"<script>(.*?)</script>", page.body, re.DOTALL)
    scripts = f"script-src 'self' 'sha256-{b64encode(sha256(script).digest()).decode()}'"
    page.headers["Content-Security-Policy"] = "; ".join([*_POLICY, scripts])
    return page
