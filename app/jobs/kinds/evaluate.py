from dataclasses import replace
from typing import Any, ClassVar

from pydantic import Field

from app.cluster.choice import on_this_machine
from app.jobs.contract import Commit, Inputs, JobRequest
from app.ml.evaluate.importance import permutation_importance
from app.ml.evaluate.outcome import score
from app.ml.examples import Examples
from app.ml.model import Predictor
from app.ml.run import Run
from app.ml.training.examples import read_examples

_MOST_FEATURES_BY_DEFAULT = 200


class EvaluateRequest(JobRequest):
    """Score a model on a dataset, and measure how much each feature matters to it."""

    kind: ClassVar[str] = "evaluate"
    examples: ClassVar[dict[str, dict[str, Any]]] = {
        "houses": {"model": "house-price", "dataset": "houses"}
    }

    model: str = Field(description="`name`, `name@3` or `name@alias`.")
    dataset: str = Field(description="An id, or a name for its newest upload.")
    weights: str | None = Field(None, description="A column saying how much each row counts.")
    importance: bool | None = Field(
        None,
        description="Measure each feature's permutation importance. "
        f"By default it is, up to {_MOST_FEATURES_BY_DEFAULT} features.",
    )

    def check(self, inputs: Inputs) -> None:
        self._examples(inputs.model(self.model, self.dataset), inputs, Run())

    def run(self, inputs: Inputs, run: Run) -> Commit:
        model = inputs.model(self.model, self.dataset)
        examples = self._examples(model, inputs, run)
        result = inputs.names_of(self.model) | {"notes": run.notes}
        result["metrics"] = score(model, examples).metrics()
        if self.importance is None and len(model.schema.columns) > _MOST_FEATURES_BY_DEFAULT:
            run.note('With so many features, importances are slow. Ask with "importance": true.')
        elif self.importance is not False:
            result |= permutation_importance(model, examples, run)
        return lambda connection: result

    def _examples(self, model: Predictor, inputs: Inputs, run: Run) -> Examples:
        source = inputs.dataset(self.dataset)
        examples = read_examples(source, model.schema, model.target_column, self.weights, run)
        return replace(examples, compute=on_this_machine(inputs.store.settings, source.view))
