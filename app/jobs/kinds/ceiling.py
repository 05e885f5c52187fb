from typing import Any, ClassVar

from pydantic import Field

from app.errors import InvalidInput
from app.jobs.contract import Commit, Inputs, JobRequest
from app.ml.batch import answers
from app.ml.diagnosis.ceiling import ceiling_analysis
from app.ml.evaluate.outcome import score
from app.ml.examples import Examples, Reading
from app.ml.model import Predictor
from app.ml.run import Run
from app.ml.training.examples import Source, read_examples
from app.ml.views import View
from app.tables.combine import stacked, with_columns


class CeilingRequest(JobRequest):
    """Find the stage of a pipeline of models that is most worth working on.

    Each stage's prediction stands in for its target column, which later stages take as a feature.
    The dataset holds the true value of every target. The score is the last stage's accuracy or r2.
    """

    kind: ClassVar[str] = "ceiling"
    examples: ClassVar[dict[str, dict[str, Any]]] = {
        "houses": {"dataset": "houses", "stages": ["logistic_regression", "house-price"]}
    }

    dataset: str = Field(description="An id, or a name for its newest upload.")
    stages: list[str] = Field(min_length=1, max_length=20, description="Models, first to last.")

    def _models(self, inputs: Inputs) -> list[Predictor]:
        return [inputs.model(stage, self.dataset) for stage in self.stages]

    def check(self, inputs: Inputs) -> None:
        source, targets = inputs.dataset(self.dataset), set()
        for name, model in zip(self.stages, self._models(inputs), strict=True):
            if model.target.task not in ("classification", "regression"):
                raise InvalidInput(f'"{name}" does {model.target.task}. A stage needs a target.')
            if model.target.name in targets:
                raise InvalidInput(f'Two stages predict "{model.target.name}". Keep one.')
            targets.add(model.target.name)
            read_examples(source, model.schema, model.target_column, None, Run())

    def run(self, inputs: Inputs, run: Run) -> Commit:
        source = inputs.dataset(self.dataset)
        *earlier, last = self._models(inputs)
        metric = "accuracy" if last.target.classes else "r2"

        def score_with(perfect: int) -> float:
            if perfect == len(self.stages):
                return 1.0
            part, table = run.part(perfect / len(self.stages), 1), source.table
            for model in earlier[perfect:]:
                features = Examples.of(Reading(View.of(table).seen_as(model.schema)))
                name = str(model.target.name)
                parts = [each.select([name]) for _, each in answers(model, features, part, name)]
                table = with_columns(table, stacked(parts))
            examples = read_examples(
                Source(source.name, table), last.schema, last.target_column, None, run
            )
            return float(score(last, examples).metrics()[metric])

        result = {"metric": metric} | ceiling_analysis(self.stages, score_with)
        return lambda connection: result | {"notes": run.notes}
