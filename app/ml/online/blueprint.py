from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from app.arrays import Array
from app.ml.legend import Task
from app.ml.online.settings import LiveSettings
from app.ml.stored import Bytes, Stored


@dataclass(frozen=True, eq=False)
class Blueprint(Stored):
    """All that is fixed about a live version."""

    left_on_disk = ("trained",)

    algorithm: dict[str, Any]
    task: Task
    target: str | None
    settings: LiveSettings
    # Where it continues a trained model: that model's bytes, and what is known of it.
    trained: Array | None = None
    ignored: list[str] = field(default_factory=list)
    examples: int = 0
    rmse: float = 0.0

    @classmethod
    def of_trained(cls, document: dict[str, Any], content: Bytes) -> Self:
        weights = document["request"].get("weights")
        return cls(
            document["algorithm"],
            document["task"],
            document["target"],
            LiveSettings(positive=document["positive"], weights=weights),
            np.frombuffer(content, np.uint8),
            document["unused_columns"],
            document["examples_seen"],
            document["metrics"].get("train", {}).get("rmse") or 0.0,
        )
