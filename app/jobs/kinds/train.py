from dataclasses import replace
from typing import Any, ClassVar, Self

from pydantic import Field
from sqlalchemy import Connection

from app.cluster.choice import Wanted, check_cluster, computing
from app.errors import InvalidInput
from app.jobs.contract import Commit, Inputs, JobRequest
from app.jobs.kinds.train_examples import TRAINING_EXAMPLES
from app.ml.run import Run
from app.ml.training.problem import Problem
from app.ml.training.reach import leaves_solver_open, spreads, why_not_spread
from app.ml.training.recipe import ByDataset, Recipe, changed, given
from app.ml.training.train import Trained, train
from app.ml.training.validation import check_validation
from app.ml.tuning.auto import train_automatically
from app.ml.tuning.auto_params import AutoParams
from app.models import service as models
from app.models.references import ModelName


class TrainRequest(Recipe, JobRequest):
    """Train on a dataset, and store the result as a new version of a model.

    `metrics.test` comes from rows that neither the preparation nor the fit has seen. The stored
    model is then fitted on all rows.
    """

    kind: ClassVar[str] = "train"
    examples: ClassVar[dict[str, dict[str, Any]]] = TRAINING_EXAMPLES

    dataset: str = Field(description="An id, or a name for its newest upload.")
    model: ModelName = Field(description="A new name, or an existing one to add a version to.")
    compute: Wanted = Field(
        "auto",
        description="Where to train. `auto` uses a cluster, if there is one, for large jobs.",
    )

    def pose(self, inputs: Inputs, run: Run, warn: bool = True) -> Problem:
        source = inputs.dataset(self.dataset)
        problem = Problem.pose(self, source, inputs.dataset, run).with_useful_features(run, warn)
        if self.compute == "cluster" and leaves_solver_open(problem.params):
            run.note('On a cluster the network\'s solver is "lbfgs".')
            return problem.varied({"algorithm.solver": "lbfgs"})
        return problem

    def check(self, inputs: Inputs) -> None:
        run = Run(self.seed)
        problem = self.checked_problem(inputs, run)
        if self.compute == "cluster" and not spreads(problem.params):
            raise InvalidInput(why_not_spread(problem.params))
        problem.params.check_names(
            problem.target, lambda: problem.plan(problem.examples, run).features
        )

    def checked_problem(self, inputs: Inputs, run: Run) -> Problem:
        if self.compute == "cluster":
            check_cluster(inputs.store.settings)
        problem = self.pose(inputs, run, warn=False)  # nobody reads a check's notes
        check_validation(problem, run)
        return problem

    def cells_to_spread(self, problem: Problem) -> float:
        return problem.cells if spreads(problem.params) else 0

    def run(self, inputs: Inputs, run: Run) -> Commit:
        run = replace(run, seed=self.seed)
        problem = self.pose(inputs, run)
        view, cells = problem.source.view, self.cells_to_spread(problem)
        with computing(inputs.store, self.compute, view, cells, run) as compute:
            trained = self.train(problem.on(compute), run)
        return self._store(trained, inputs, run)

    def train(self, problem: Problem, run: Run) -> Trained:
        if isinstance(problem.params, AutoParams):
            return train_automatically(problem, problem.params.seconds, run)
        return train(problem, run)

    def _store(self, trained: Trained, inputs: Inputs, run: Run) -> Commit:
        model = trained.model
        document = self._document(trained, inputs, run)
        summary = model.estimator.summary(model.legend)
        content = models.stage_model(inputs.store, model)

        def commit(connection: Connection) -> dict[str, Any]:
            version, notes = models.add_version(
                connection, self.model, document, summary, run.history, content
            )
            return {
                "model": version.model,
                "version": version.number,
                "algorithm": version.algorithm,
                "compute": document["compute"],
                "metrics": trained.metrics,
                "notes": notes,
                **trained.findings,
            }

        return commit

    def request_for(self, problem: Problem) -> dict[str, Any]:
        """The plain training request that fits this variant of the problem."""
        own = {key: value for key, value in given(self).items() if key in TrainRequest.model_fields}
        if self.compute == "cluster" and not spreads(problem.params):
            del own["compute"]
        return changed(own, problem.changes | {"algorithm": given(problem.params)})

    def _pinned(self, inputs: Inputs) -> Self:
        """With its datasets by id, so that a later upload under the same name changes nothing."""
        names = {"dataset": self.dataset}
        if isinstance(self.validation, ByDataset):
            given_names = self.validation.model_dump(exclude={"method"}, exclude_none=True)
            names |= {f"validation.{key}": name for key, name in given_names.items()}
        ids = {path: inputs.dataset(name).id for path, name in names.items()}
        return self.model_validate(changed(given(self), ids))

    def _document(self, trained: Trained, inputs: Inputs, run: Run) -> dict[str, Any]:
        problem, target, used = trained.problem, trained.model.target, trained.model.schema.by_name
        columns, sides = problem.source.schema.names, problem.params.side_datasets()
        side_ids = {f"algorithm.{key}": inputs.dataset(name).id for key, name in sides.items()}
        return {
            "algorithm": problem.params.model_dump(mode="json"),
            "task": target.task,
            "features": list(used),
            "feature_types": {
                name: f"{each.type} of {each.width}" if each.width else each.type
                for name, each in used.items()
            },
            "unused_columns": [
                name for name in columns if name not in used and name != target.name
            ],
            "target": target.name,
            "classes": target.classes or None,
            "positive": None if target.singled_out is None else target.classes[target.positive],
            "validation": trained.validation.model_dump(mode="json", exclude_none=True),
            "compute": problem.compute.name,
            "metrics": trained.metrics,
            "examples_seen": problem.examples.count,
            "notes": run.notes,
            "request": given(self),
            "training_request": changed(self._pinned(inputs).request_for(problem), side_ids),
        }
