from dataclasses import replace
from typing import Any, ClassVar

from pydantic import Field

from app.cluster.choice import on_this_machine
from app.errors import InvalidInput, NotFound
from app.jobs.contract import Commit, Inputs, JobRequest
from app.jobs.kinds.train import TrainRequest
from app.ml.diagnosis.diagnose import check_diagnosable, diagnose
from app.ml.run import Run
from app.ml.training.problem import Problem
from app.models.readers import refuse_reader
from app.models.service import document_of


class DiagnoseRequest(JobRequest):
    """Say why a model falls short, and what to try next.

    Each piece of `advice` has been tried on held-out rows, and has a `request` ready to post to
    `/v1/jobs/train`.
    """

    kind: ClassVar[str] = "diagnose"
    examples: ClassVar[dict[str, dict[str, Any]]] = {"houses": {"model": "house-price"}}

    model: str = Field(description="`name`, `name@3` or `name@alias`.")
    dataset: str | None = Field(None, description="By default, the one that it was trained on.")

    def check(self, inputs: Inputs) -> None:
        self._pose(inputs, Run())

    def run(self, inputs: Inputs, run: Run) -> Commit:
        request, problem = self._pose(inputs, run.trial(0, 0))
        run = replace(run, seed=request.seed)
        problem = problem.on(on_this_machine(inputs.store.settings, problem.source.view))
        result = inputs.names_of(self.model) | diagnose(problem, request.request_for, run)
        return lambda connection: result | {"notes": run.notes}

    def _pose(self, inputs: Inputs, run: Run) -> tuple[TrainRequest, Problem]:
        version = inputs.version(self.model)
        refuse_reader(version)
        with inputs.store.database.read() as connection:
            document = document_of(connection, version)
        if version.online or not document.get("training_request"):
            raise InvalidInput(
                f'"{self.model}" was not trained on a dataset here, so it cannot be refitted. '
                "Name a version that was; for a live one, see its `status`."
            )
        given = {"dataset": inputs.dataset(self.dataset).id} if self.dataset else {}
        request = TrainRequest.model_validate(document["training_request"] | given)
        try:
            problem = request.pose(inputs, replace(run, seed=request.seed))
        except NotFound as error:
            raise InvalidInput(
                f'A dataset that "{self.model}" was trained with has been deleted, or is closed '
                'to this key. Upload it again, and name it as "dataset".'
            ) from error
        check_diagnosable(problem)
        return request, problem
