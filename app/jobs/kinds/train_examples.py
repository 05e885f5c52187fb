"""A working training request for each algorithm, on the example uploads."""

from typing import Any

from app.ml.registry import ALGORITHMS, Algorithm

_TARGETS = {"regression": "price", "classification": "sold_quickly", "recommendation": "rating"}


def _request(algorithm: Algorithm) -> dict[str, Any]:
    settings = algorithm.params.model_json_schema().get("examples", [{}])[0]
    task = algorithm.params.tasks[0]
    request = {
        "dataset": "ratings" if task == "recommendation" else "houses",
        "model": algorithm.name,
        "algorithm": {"name": algorithm.name} | settings,
    }
    if target := _TARGETS.get(task):
        request["target"] = target
    return request


TRAINING_EXAMPLES = {
    "defaults": {"dataset": "houses", "model": "house-price", "target": "price"},
    **{name: _request(algorithm) for name, algorithm in ALGORITHMS.items()},
}
