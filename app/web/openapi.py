"""Documentation for bodies that endpoints read themselves."""

from typing import Any

from fastapi import FastAPI

from app.web.problems import MEDIA_TYPE, Problem

FILE_SCHEMA = {"type": "string", "format": "binary"}


def rows_body(rows: list[Any], **fields: dict[str, Any]) -> dict[str, Any]:
    """`openapi_extra` for a body of JSON rows, with these further fields, or a table file."""
    row = {"anyOf": [{"type": "object"}, {"type": "array", "items": {}}]}
    schema = {
        "type": "object",
        "required": ["rows"],
        "properties": {"rows": {"type": "array", "items": row}, **fields},
    }
    content = {
        "application/json": {"schema": schema, "example": {"rows": rows}},
        "application/octet-stream": {"schema": FILE_SCHEMA},
    }
    return {"requestBody": {"required": True, "content": content}}


def document_problems(app: FastAPI) -> None:
    """Describe every error as a problem document, in place of FastAPI's own 422 body."""
    generate = app.openapi

    def with_problems() -> dict[str, Any]:
        document = generate()
        schemas = document["components"]["schemas"]
        schemas["Problem"] = Problem.model_json_schema()
        for unused in ("HTTPValidationError", "ValidationError"):
            schemas.pop(unused, None)
        content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
        for path in document["paths"].values():
            for operation in path.values():
                operation["responses"].pop("422", None)
                for statuses, meaning in (("4XX", "Refused"), ("5XX", "Failed")):
                    operation["responses"][statuses] = {"description": meaning, "content": content}
        return document

    app.openapi = with_problems  # type: ignore[method-assign]
