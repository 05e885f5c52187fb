"""What the jobs that run a stored model over a dataset share."""

from typing import Any

from pydantic import Field

from app.errors import InvalidInput
from app.jobs.contract import Inputs, JobRequest
from app.ml.model import FittedModel
from app.models import service as models


class ScoringRequest(JobRequest):
    model: str = Field(description="`name`, `name@3` or `name@alias`.")
    dataset: str = Field(description="An id, or a name for its newest upload.")

    def load_model(self, inputs: Inputs) -> FittedModel[Any]:
        version = inputs.version(self.model)
        if version.online:
            raise InvalidInput(f'"{self.model}" learned online. Post the rows to its `predict`.')
        return models.load(inputs.store, version)

    def names(self, inputs: Inputs) -> dict[str, Any]:
        version = inputs.version(self.model)
        return {"model": version.model, "version": version.number}
