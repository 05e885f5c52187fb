"""A working training request for each algorithm, on the example uploads."""

from typing import Any

from app.ml.estimator import Params
from app.ml.registry import SETTINGS

_TARGETS = {"regression": "price", "classification": "sold_quickly", "recommendation": "rating"}


def _request(name: str, params: type[Params]) -> dict[str, Any]:
    extra: Any = params.model_config["json_schema_extra"]
    task = params.tasks[0]
    request = {
        "dataset": "ratings" if task == "recommendation" else "houses",
        "model": name,
        "algorithm": {"name": name} | extra["examples"][0],
    }
    return request | ({"target": _TARGETS[task]} if task in _TARGETS else {})


TRAINING_EXAMPLES = {
    "defaults": {"dataset": "houses", "model": "house-price", "target": "price"},
    **{name: _request(name, params) for name, params in SETTINGS.items()},
}
