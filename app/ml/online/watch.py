"""Signs that a stream has changed, or is not fit to learn from."""

from typing import Any

import numpy as np

from app.ml.online import monitor
from app.ml.online.features import all_features
from app.ml.online.labels import Classes
from app.ml.online.linear_steps import ONE_SIDED_ROWS
from app.ml.online.scaling import shifts
from app.ml.online.state import Draft

_FEWEST_EXAMPLES_FOR_DRIFT = 500
_MOST_SHIFTS_LISTED = 20
# A few labels alike are suspect from the start, and this many at any time.
_ALIKE_LATER = 1000


def input_drift(draft: Draft) -> dict[str, Any]:
    """Numbers whose recent mean has moved, and categories or words whose share of rows has."""
    features, examples = all_features(draft), monitor.examples(draft)
    usual, recent, gaps = shifts(features.statistics, features.numeric, float(examples))
    shifted = np.flatnonzero((gaps >= 1) & (examples >= _FEWEST_EXAMPLES_FOR_DRIFT))
    listed = shifted[np.argsort(-gaps[shifted], kind="stable")[:_MOST_SHIFTS_LISTED]]
    return {
        "drifting": len(listed) > 0,
        "features": [
            {"name": features.keys[index][1:], "usual": usual[index], "recent": recent[index]}
            for index in listed.tolist()
        ],
    }


def stream_notes(draft: Draft, classes: Classes) -> list[str]:
    notes = []
    label, alike = classes.streak()
    if alike >= _ALIKE_LATER or alike == monitor.examples(draft) >= ONE_SIDED_ROWS:
        notes.append(
            f'The last {alike:,} examples are all of one class, "{label}". A one-sided stream '
            "teaches the model to answer that for everything: send examples of the others too."
        )
    if monitor.error_drift(draft)["drifting"]:
        notes.append("The recent cost is well above the usual: the stream may have changed.")
    return notes
