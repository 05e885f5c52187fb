"""Per-feature contributions to a score, gathered by the user's own columns."""

from typing import Any

import numpy as np
import scipy

from app.arrays import Design, Vector, dense
from app.ml.legend import Features


def explanations(
    base: Vector, contributions: Design, features: Features
) -> dict[str, list[dict[str, Any]]]:
    """For each row, `base` plus its `contributions` is the model's raw score."""
    width = len(features.names)
    to_sources = scipy.sparse.csr_array(
        (np.ones(width), (np.arange(width), features.source_of)),
        shape=(width, len(features.sources)),
    )
    by_source = dense(contributions @ to_sources).tolist()
    return {
        "explanations": [
            {"base": start, "contributions": dict(zip(features.sources, row, strict=True))}
            for start, row in zip(base.tolist(), by_source, strict=True)
        ]
    }
