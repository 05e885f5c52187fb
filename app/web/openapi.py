"""Documentation for bodies that endpoints read themselves."""

import json
from typing import Any

from fastapi import FastAPI

from app.web.problems import MEDIA_TYPE, Problem

FILE_SCHEMA = {"type": "string", "format": "binary"}
_KEY_SCHEME = {
    "type": "http",
    "scheme": "bearer",
    "description": "Needed unless the service is called directly on loopback.",
}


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


def error_responses(
    schema: dict[str, Any], media_type: str = "application/json"
) -> dict[int | str, dict[str, Any]]:
    content = {media_type: {"schema": schema}}
    meanings = {"4XX": "Refused", "5XX": "Failed"}
    return {key: {"description": meaning, "content": content} for key, meaning in meanings.items()}


def _defaults_in_words(schemas: dict[str, Any]) -> None:
    """A generated client sends each `default`, and a search never varies a setting that is sent."""
    for schema in schemas.values():
        fields = schema.get("properties", {})
        is_algorithm = "const" in fields.get("name", {})
        for name, field in fields.items():
            if is_algorithm and name != "name" and "default" in field:
                words = f"Default: `{json.dumps(field.pop('default'))}`."
                field["description"] = f"{field.get('description', '')} {words}".lstrip()


def document_problems(app: FastAPI) -> None:
    """Describe every error as a problem document, in place of FastAPI's own 422 body."""
    generate = app.openapi

    def with_problems() -> dict[str, Any]:
        document = generate()
        schemas = document["components"]["schemas"]
        schemas["Problem"] = Problem.model_json_schema()
        _defaults_in_words(schemas)
        for unused in ("HTTPValidationError", "ValidationError"):
            schemas.pop(unused, None)
        document["components"]["securitySchemes"] = {"key": _KEY_SCHEME}
        # The empty choice stands for loopback, where no key is needed.
        document["security"] = [{"key": []}, {}]
        problems = error_responses({"$ref": "#/components/schemas/Problem"}, MEDIA_TYPE)
        for path in document["paths"].values():
            for operation in path.values():
                operation["responses"].pop("422", None)
                for statuses, response in problems.items():
                    operation["responses"].setdefault(statuses, response)
        return document

    app.openapi = with_problems  # type: ignore[method-assign]
