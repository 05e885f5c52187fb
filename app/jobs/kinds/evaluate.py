from typing import Any, ClassVar

from pydantic import Field

from app.jobs.contract import Commit, Inputs
from app.jobs.kinds.scoring import ScoringRequest
from app.ml.evaluate.importance import permutation_importance
from app.ml.evaluate.outcome import Outcome
from app.ml.model import FittedModel
from app.ml.run import Run
from app.ml.training.examples import Examples, read_examples


class EvaluateRequest(ScoringRequest):
    """Score a model on a dataset, and measure how much each feature matters to it."""

    kind: ClassVar[str] = "evaluate"
    examples: ClassVar[dict[str, dict[str, Any]]] = {
        "houses": {"model": "house-price", "dataset": "houses"}
    }

    weights: str | None = Field(None, description="A column saying how much each row counts.")
    importance: bool = Field(True, description="Measure each feature's permutation importance.")

    def check(self, inputs: Inputs) -> None:
        self._examples(self.load_model(inputs), inputs, Run())

    def run(self, inputs: Inputs, run: Run) -> Commit:
        model = self.load_model(inputs)
        examples = self._examples(model, inputs, run)
        result = self.names(inputs) | {"notes": run.notes}
        result["metrics"] = Outcome.of(model, examples, held_out=True).metrics()
        if self.importance:
            result |= permutation_importance(model, examples, run)
        return lambda connection: result

    def _examples(self, model: FittedModel[Any], inputs: Inputs, run: Run) -> Examples:
        source = inputs.dataset(self.dataset)
        return read_examples(source, model.schema, model.target_column, self.weights, run)
